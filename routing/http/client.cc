#include "routing/http/client.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/steady_time.h"

namespace perch {
namespace {

constexpr size_t kMaxIdleConnections = 8;
constexpr size_t kMaxUnreadBytes = 4096;
constexpr size_t kMaxFetchedBytes = 64 << 20;

// The end of a response that its reader did not need may have come since.
bool IsReady(HttpStream& stream) {
  return (stream.received() || stream.ReadBody(kMaxUnreadBytes).ok()) && stream.reusable() &&
         !stream.has_input() && stream.socket().IsQuiet();
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpStream>> HttpClient::Send(HttpHead head, absl::string_view body,
                                                             const Patience& patience) {
  head.fields.insert(head.fields.begin(), {"Host", url_.Authority()});
  if (forward_proxy_ && !url_.tls) {
    head.target = absl::StrCat("http://", url_.Authority(), head.target);
    AuthoriseAtProxy(head);
  }
  std::unique_ptr<HttpStream> stream = TakeIdle();
  if (!stream) {
    PERCH_ASSIGN_OR_RETURN(stream, Connect(patience));
  }
  stream->socket().set_patience(patience);
  // A server may answer, with a 413 say, and close before it has read the body.
  absl::Status sent = stream->SendRequest(head, body);
  if (!sent.ok() && !absl::IsUnavailable(sent)) return sent;
  return stream;
}

void HttpClient::Release(std::unique_ptr<HttpStream> stream) {
  stream->socket().set_patience({.limit = absl::ZeroDuration()});
  const std::lock_guard lock(mutex_);
  if (idle_.size() == kMaxIdleConnections) idle_.erase(idle_.begin());
  idle_.push_back({std::move(stream), SteadyNow()});
}

absl::StatusOr<HttpClient::Answer> HttpClient::Fetch(const std::string& target,
                                                     absl::Duration timeout,
                                                     absl::string_view json) {
  HttpHead head{.method = json.empty() ? "GET" : "POST", .target = target};
  if (!json.empty()) head.Set("Content-Type", "application/json");
  const Patience patience{.limit = timeout};
  PERCH_ASSIGN_OR_RETURN(const std::unique_ptr<HttpStream> stream, Send(head, json, patience));
  PERCH_ASSIGN_OR_RETURN(const HttpHead response, stream->ReadResponse(head.method));
  PERCH_ASSIGN_OR_RETURN(std::string body, stream->ReadBody(kMaxFetchedBytes));
  return Answer{response.status, std::move(body)};
}

std::unique_ptr<HttpStream> HttpClient::TakeIdle() {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty()) {
    Idle idle = std::move(idle_.back());
    idle_.pop_back();
    if (SteadyNow() - idle.since < max_idle_ && IsReady(*idle.stream)) {
      return std::move(idle.stream);
    }
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<HttpStream>> HttpClient::Connect(const Patience& patience) const {
  const Url& first_hop = forward_proxy_ ? *forward_proxy_ : url_;
  PERCH_ASSIGN_OR_RETURN(Socket socket, Socket::Connect(first_hop.host, first_hop.port, patience));
  auto stream = std::make_unique<HttpStream>(std::move(socket));
  if (!url_.tls) return stream;
  if (forward_proxy_) {
    HttpHead tunnel{.method = "CONNECT", .target = url_.Authority(/*always_port=*/true)};
    tunnel.Set("Host", tunnel.target);
    AuthoriseAtProxy(tunnel);
    PERCH_RETURN_IF_ERROR(stream->SendRequest(tunnel, ""));
    PERCH_ASSIGN_OR_RETURN(const HttpHead answer, stream->ReadResponse(tunnel.method));
    if (answer.status / 100 != 2 || stream->has_input()) {
      return absl::UnavailableError(absl::StrCat("the forward proxy ", first_hop.Authority(),
                                                 " refused a tunnel, with ", answer.status));
    }
  }
  PERCH_RETURN_IF_ERROR(stream->socket().StartTls(url_.host));
  return stream;
}

void HttpClient::AuthoriseAtProxy(HttpHead& head) const {
  if (forward_proxy_->user.empty()) return;
  head.Set("Proxy-Authorization", "Basic " + absl::Base64Escape(forward_proxy_->user));
}

}  // namespace perch
