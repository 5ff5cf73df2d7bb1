#include <algorithm>
#include <array>
#include <mutex>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/steady_time.h"
#include "routing/http/client.h"
#include "routing/knowledge/json_rpc.h"
#include "routing/knowledge/source.h"
#include "routing/wire/event_splitter.h"

namespace perch {
namespace {

// Well under the five seconds of Node's and Python's servers, since a write that met a closing
// connection would have an unknown outcome.
constexpr absl::Duration kMaxIdle = absl::Seconds(2);
constexpr absl::Duration kCourtesyTimeout = absl::Seconds(1);
constexpr uint32_t kUsualRetryMs = 100;

// What the server agreed to in `initialize`.
struct McpSession {
  std::string id;
  std::string version;
};

struct Posted {
  SourceAnswer answer;
  int status = 0;
  std::string session_id;
};

// Where a stream of events can be taken up again.
struct Bookmark {
  std::string event_id;
  uint32_t retry_ms = kUsualRetryMs;
};

bool IsStream(const HttpHead& head) {
  return absl::StartsWithIgnoreCase(head.Get("content-type"), "text/event-stream");
}

SourceAnswer AnswerToStatus(int status) {
  const char* hint = status < 400    ? ", and perch follows no redirect"
                     : status == 401 ? ": check its token_env"
                                     : "";
  const std::string detail = absl::StrCat("it answered ", status, hint);
  const absl::Status fault =
      status == 401 || status == 403 ? absl::UnauthenticatedError(detail) : BadAnswer(detail);
  // Any other status may come after the work.
  constexpr std::array kRefusals = {307, 308, 401, 403, 404, 405, 413, 415, 429};
  return std::ranges::count(kRefusals, status) > 0 ? SourceAnswer::NotDone(fault)
                                                   : SourceAnswer::Unknown(fault);
}

absl::Status Pause(absl::Duration pause, const Patience& patience) {
  for (const absl::Time end = SteadyNow() + pause; SteadyNow() < end;) {
    PERCH_RETURN_IF_ERROR(patience.check());
    absl::SleepFor(std::min(end - SteadyNow(), absl::Milliseconds(50)));
  }
  return patience.check();
}

// Streamable HTTP. It follows no redirect, so the token goes to one server only.
class HttpSource final : public SourceClient {
 public:
  explicit HttpSource(const gateway::v1::Source& plan) : plan_(plan) {
    status_ = [&] {
      if (!std::ranges::all_of(plan.token(), absl::ascii_isgraph)) {
        return Misconfigured("its token has a blank or a control character");
      }
      PERCH_ASSIGN_OR_RETURN(Url url, Url::Parse(plan.url()));
      // Without TLS, a forward proxy would read the token and the content.
      PERCH_ASSIGN_OR_RETURN(auto forward_proxy,
                             ForwardProxyFor(url, url.tls ? CurrentEnvironment() : Environment()));
      client_.emplace(std::move(url), std::move(forward_proxy), kMaxIdle);
      return absl::OkStatus();
    }();
    // As it was written, since a final slash and a query matter here.
    const size_t start = plan.url().find_first_of("/?", plan.url().find("://") + 3);
    target_ = start == std::string::npos ? "" : plan.url().substr(start);
    if (!target_.starts_with('/')) target_.insert(0, "/");
  }

  SourceAnswer Send(const SourceRequest& request) override {
    if (!status_.ok()) return SourceAnswer::NotDone(Misconfigured(status_.message()));
    const absl::Duration timeout = absl::Milliseconds(plan_.timeout_ms());
    const Patience patience{.check = [&request, timeout, deadline = SteadyNow() + timeout] {
      PERCH_RETURN_IF_ERROR(request.CheckCancelled());
      return SteadyNow() < deadline ? absl::OkStatus() : TimedOut(timeout);
    }};
    // A write cannot be sent again, so an expired session has to be found by something else.
    if (request.is_write && MayHaveExpired()) Ask({"ping", "{}"}, patience);
    return Ask(request, patience);
  }

  void Close() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && session_ && !session_->id.empty()) Notify(*session_, "");
  }

 private:
  SourceAnswer Ask(const SourceRequest& request, const Patience& patience) {
    for (bool may_repeat = !request.is_write;; may_repeat = false) {
      const absl::StatusOr<McpSession> session = OpenSession(patience);
      const absl::Status ready = session.ok() ? patience.check() : session.status();
      if (!ready.ok()) return SourceAnswer::NotDone(ready);
      const uint64_t id = ++last_id_;
      Posted posted =
          Post(*session, id, RpcRequest(id, request.method, request.parameters), patience);
      if (posted.answer.outcome == v1::CALL_OUTCOME_UNKNOWN && !patience.check().ok()) {
        Notify(*session, CancelNotification(id));
      }
      // The specification says 404, and some servers say 400.
      const bool has_expired =
          !session->id.empty() && (posted.status == 404 || posted.status == 400);
      if (has_expired) ForgetSession(*session);
      if (!has_expired || !may_repeat) return std::move(posted.answer);
    }
  }

  absl::StatusOr<McpSession> OpenSession(const Patience& patience) {
    const std::lock_guard lock(mutex_);
    if (session_) return *session_;
    const uint64_t id = ++last_id_;
    Posted posted = Post({}, id, RpcRequest(id, "initialize", InitializeParameters()), patience);
    McpSession session{.id = std::move(posted.session_id)};
    PERCH_ASSIGN_OR_RETURN(session.version, AgreedVersion(std::move(posted.answer)));
    Notify(session, InitializedNotification(), patience);
    return session_.emplace(std::move(session));
  }

  bool MayHaveExpired() {
    const std::lock_guard lock(mutex_);
    return session_ && !session_->id.empty();
  }

  void ForgetSession(const McpSession& expired) {
    const std::lock_guard lock(mutex_);
    if (session_ && session_->id == expired.id) session_.reset();
  }

  HttpHead HeadFor(const McpSession& session) const {
    HttpHead head{.method = "POST",
                  .target = target_,
                  .fields = {{"Accept", "application/json, text/event-stream"},
                             {"Content-Type", "application/json"},
                             {"User-Agent", "perch"}}};
    if (!plan_.token().empty()) head.Set("Authorization", "Bearer " + plan_.token());
    if (!session.id.empty()) head.Set("Mcp-Session-Id", session.id);
    if (!session.version.empty()) head.Set("MCP-Protocol-Version", session.version);
    return head;
  }

  // Sends a message that has no answer, or with none ends the session.
  void Notify(const McpSession& session, absl::string_view message,
              const Patience& patience = {.limit = kCourtesyTimeout}) {
    HttpHead head = HeadFor(session);
    if (message.empty()) head.method = "DELETE";
    auto stream = client_->Send(head, message, patience);
    if (stream.ok() && (*stream)->ReadResponse(head.method).ok())
      client_->Release(*std::move(stream));
  }

  Posted Post(const McpSession& session, uint64_t id, absl::string_view message,
              const Patience& patience) {
    // An error here means that no whole request has left.
    auto stream = client_->Send(HeadFor(session), message, patience);
    if (!stream.ok()) return {SourceAnswer::NotDone(stream.status())};
    const absl::StatusOr<HttpHead> head = (*stream)->ReadResponse("POST");
    if (!head.ok()) return {SourceAnswer::Unknown(head.status())};
    Posted posted{.status = head->status, .session_id = std::string(head->Get("mcp-session-id"))};
    if (head->status >= 300) {
      posted.answer = AnswerToStatus(head->status);
      return posted;
    }
    const McpSession current{session.id.empty() ? posted.session_id : session.id, session.version};
    Bookmark bookmark;
    absl::StatusOr<SourceAnswer> answer =
        ReadAnswer(**stream, IsStream(*head), current, id, patience, bookmark);
    if (answer.ok()) client_->Release(*std::move(stream));
    while (FaultKindOf(answer.status()) == v1::SOURCE_FAULT_KIND_UNREACHABLE && !answer.ok() &&
           !bookmark.event_id.empty()) {
      answer = Resume(current, id, patience, bookmark);
    }
    posted.answer = answer.ok() ? *std::move(answer) : SourceAnswer::Unknown(answer.status());
    return posted;
  }

  // Asks for the rest of a stream that broke, or that the server ended on purpose. The request is
  // not sent again.
  absl::StatusOr<SourceAnswer> Resume(const McpSession& session, uint64_t id,
                                      const Patience& patience, Bookmark& bookmark) {
    PERCH_RETURN_IF_ERROR(Pause(absl::Milliseconds(std::max(bookmark.retry_ms, 10U)), patience));
    HttpHead request = HeadFor(session);
    request.method = "GET";
    // Taken, so that a server which is gone is not asked until the timeout.
    const std::string event_id = std::exchange(bookmark.event_id, "");
    request.Set("Last-Event-ID", event_id);
    PERCH_ASSIGN_OR_RETURN(const auto stream, client_->Send(request, "", patience));
    PERCH_ASSIGN_OR_RETURN(const HttpHead head, stream->ReadResponse("GET"));
    if (head.status != 200 || !IsStream(head)) {
      return BadAnswer(absl::StrCat("its stream broke, and it answered ", head.status,
                                    " when asked for the rest"));
    }
    bookmark.event_id = event_id;
    return ReadAnswer(*stream, /*streamed=*/true, session, id, patience, bookmark);
  }

  absl::StatusOr<SourceAnswer> ReadAnswer(HttpStream& stream, bool streamed,
                                          const McpSession& session, uint64_t id,
                                          const Patience& patience, Bookmark& bookmark) {
    absl::Status too_large = TooLarge(plan_);
    std::optional<absl::StatusOr<SourceAnswer>> answer;
    const EventSplitter::Sink read = [&](std::string text) {
      const JsonDocument document(std::move(text));
      const JsonSpan message = document.root();
      if (answer || !message["id"]) return;
      if (message["method"]) return Notify(session, ResponseToServer(message));
      if (message["id"].Count() == id) answer = SourceAnswer::Of(message);
      if (answer && (*answer)->json.size() > plan_.max_result_bytes()) answer = too_large;
    };
    EventSplitter events;
    std::string bytes;
    while (!answer && !stream.received()) {
      // Also for a server that keeps talking and never answers.
      PERCH_RETURN_IF_ERROR(patience.check());
      PERCH_RETURN_IF_ERROR(stream.ReadSome(bytes));
      if (streamed) events.Feed(std::exchange(bytes, ""), read);
      const std::string& event_id = events.last_id();
      if (!event_id.empty() && std::ranges::all_of(event_id, absl::ascii_isprint)) {
        bookmark.event_id = event_id;
      }
      bookmark.retry_ms = events.retry_ms().value_or(bookmark.retry_ms);
      if (bytes.size() + events.pending_bytes() > MaxResponseBytes(plan_)) return too_large;
    }
    if (!answer) streamed ? events.Finish(read) : read(std::move(bytes));
    return std::move(answer).value_or(
        absl::UnavailableError("its response ended without an answer"));
  }

  const gateway::v1::Source& plan_;
  absl::Status status_;
  std::optional<HttpClient> client_;
  std::string target_;
  std::atomic<uint64_t> last_id_ = 0;
  std::mutex mutex_;
  std::optional<McpSession> session_;
};

}  // namespace

std::unique_ptr<SourceClient> MakeHttpSource(const gateway::v1::Source& plan) {
  return std::make_unique<HttpSource>(plan);
}

}  // namespace perch
