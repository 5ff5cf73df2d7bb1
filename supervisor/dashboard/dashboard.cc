#include "supervisor/dashboard/dashboard.h"

#include <arpa/inet.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <shared_mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "routing/http/server.h"
#include "routing/http/url.h"
#include "routing/wire/json.h"
#include "supervisor/dashboard/api_bridge.h"
#include "supervisor/dashboard/assets.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr size_t kMaxRequestBytes = 64 << 10;
// For one read or write, so that a silent peer does not keep a thread.
constexpr absl::Duration kPeerTimeout = absl::Seconds(30);
constexpr absl::Duration kStopPatience = absl::Seconds(1);

HttpHead GuardedHead() {
  return {
      .status = 200,
      .fields = {{"Content-Security-Policy",
                  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                  "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                  "require-trusted-types-for 'script'; trusted-types 'none'"},
                 {"X-Content-Type-Options", "nosniff"},
                 {"Referrer-Policy", "no-referrer"},
                 {"Cross-Origin-Opener-Policy", "same-origin"},
                 {"Cross-Origin-Resource-Policy", "same-origin"},
                 {"Cache-Control", "no-store"}}};
}

void Send(HttpStream& client, absl::string_view content_type, absl::string_view body,
          int status = 200) {
  HttpHead head = GuardedHead();
  head.status = status;
  head.Set("Content-Type", content_type);
  client.SendResponse(std::move(head), body).IgnoreError();
}

bool IsAddress(const std::string& host) {
  in6_addr ignored{};
  return inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

}  // namespace

class Dashboard::Site : public std::enable_shared_from_this<Site> {
 public:
  Site(HttpConfig config, Database& database, const TokenRegistry& tokens, Sources sources)
      : config_(std::move(config)), sources_(std::move(sources)), access_(database, tokens) {}

  DashboardAccess& access() { return access_; }

  v1::HttpStatus Listen() {
    const std::lock_guard lock(mutex_);
    if (!status_.url().empty()) return status_;
    if (config_.listen.host.empty()) {
      status_.set_error("http.listen is \"off\"");
      return status_;
    }
    absl::StatusOr<Listener> listener = Listener::Open(config_.listen.host, config_.listen.port);
    // Several homes on one machine need no setting.
    if (!listener.ok() && config_.may_take_other_port) {
      LogWarning("http port in use, taking another");
      listener = Listener::Open(config_.listen.host, 0);
    }
    status_.set_error(ToValidUtf8(listener.status().message()));
    if (!listener.ok()) return status_;
    const bool is_any = config_.listen.host == "0.0.0.0" || config_.listen.host == "::";
    const Url url{.host = is_any ? "127.0.0.1" : config_.listen.host, .port = listener->port};
    status_.set_url(absl::StrCat("http://", url.Authority(), "/"));
    ServeForEver(*std::move(listener),
                 [self = shared_from_this()](HttpStream& client, const HttpHead& head) {
                   self->Serve(client, head);
                 },
                 {.admits_other_users = true, .peer_timeout = kPeerTimeout});
    return status_;
  }

  void Close() {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    // Those that wait for a slow peer need nothing of the daemon's any more.
    idle_.wait_for(lock, absl::ToChronoSeconds(kStopPatience), [this] { return active_ == 0; });
    lock.unlock();
    const std::lock_guard exclusive(daemon_mutex_);
  }

 private:
  void Serve(HttpStream& client, const HttpHead& head) {
    {
      const std::lock_guard lock(mutex_);
      ++active_;
    }
    const absl::Status status = Route(client, head);
    if (!status.ok()) SendError(status, GuardedHead(), client);
    const std::lock_guard lock(mutex_);
    --active_;
    idle_.notify_all();
  }

  // Runs `work`, unless the daemon's objects are about to go.
  template <typename Work>
  auto WithDaemon(const Work& work) -> decltype(work()) {
    const std::shared_lock shared(daemon_mutex_);
    if (is_closed_) return absl::UnavailableError("the daemon is stopping");
    return work();
  }

  // A page elsewhere can reach this port under a name of its own, but never under an address.
  absl::Status CheckSite(const HttpHead& head) const {
    const std::string authority(head.Get("host"));
    const absl::StatusOr<Url> url = Url::Parse("http://" + authority);
    const auto is_named = [&url](const std::string& name) {
      return absl::EqualsIgnoreCase(name, url->host);
    };
    if (!url.ok() || authority.find_first_of("@/") != std::string::npos ||
        !(IsAddress(url->host) || is_named("localhost") ||
          std::ranges::any_of(config_.hosts, is_named))) {
      return absl::PermissionDeniedError("this host name is not in http.hosts");
    }
    absl::string_view origin = head.Get("origin");
    const bool is_ours =
        (absl::ConsumePrefix(&origin, "http://") || absl::ConsumePrefix(&origin, "https://")) &&
        absl::EqualsIgnoreCase(origin, authority);
    if (is_ours || !head.Has("origin")) return absl::OkStatus();
    return absl::PermissionDeniedError("another site may not call the dashboard");
  }

  absl::Status Route(HttpStream& client, const HttpHead& head) {
    PERCH_RETURN_IF_ERROR(CheckSite(head));
    absl::string_view path = head.path();
    if (head.method == "GET" || head.method == "HEAD") return Get(client, path);
    if (head.method != "POST" || !absl::ConsumePrefix(&path, "/api/"))
      return absl::NotFoundError("there is no such route");
    const absl::string_view token = absl::StripPrefix(head.Get("authorization"), "Bearer ");
    const auto find_maker = [&] { return WithDaemon([&] { return access_.MakerOf(token); }); };
    if (path != "login") PERCH_RETURN_IF_ERROR(find_maker().status());
    PERCH_ASSIGN_OR_RETURN(std::string body, client.ReadBody(kMaxRequestBytes));
    if (path == "login") return LogIn(client, JsonDocument(std::move(body)).root()["code"].Text());
    std::call_once(connected_, [this] { bridge_.emplace(sources_.api_address); });
    bridge_->Call(path, body, GuardedHead(), client, find_maker);
    return absl::OkStatus();
  }

  absl::Status Get(HttpStream& client, absl::string_view path) {
    if (path == "/metrics") {
      PERCH_ASSIGN_OR_RETURN(const std::string text, WithDaemon([this] {
                               return absl::StatusOr<std::string>(sources_.metrics());
                             }));
      Send(client, "text/plain; version=0.0.4; charset=utf-8", text);
    } else if (path == "/healthz") {
      // The cause may name a path, and this route needs no token.
      const bool is_well = WithDaemon(sources_.health).ok();
      Send(client, "text/plain", is_well ? "ok\n" : "unavailable; see `perch status`\n",
           is_well ? 200 : 503);
    } else if (const auto asset =
                   FindAsset(path == "/" ? "index.html" : absl::StripPrefix(path, "/"))) {
      Send(client, asset->content_type, asset->content);
    } else {
      return absl::NotFoundError("there is no such route");
    }
    return absl::OkStatus();
  }

  absl::Status LogIn(HttpStream& client, const std::string& code) {
    PERCH_ASSIGN_OR_RETURN(const std::string token,
                           WithDaemon([&] { return access_.Exchange(code); }));
    Send(client, "application/json", absl::StrCat("{\"token\":", JsonQuote(token), "}\n"));
    return absl::OkStatus();
  }

  const HttpConfig config_;
  const Sources sources_;
  DashboardAccess access_;
  std::once_flag connected_;
  std::optional<ApiBridge> bridge_;
  std::shared_mutex daemon_mutex_;
  std::atomic<bool> is_closed_ = false;

  std::mutex mutex_;
  std::condition_variable idle_;
  int active_ = 0;
  v1::HttpStatus status_;
};

Dashboard::Dashboard(HttpConfig config, Database& database, const TokenRegistry& tokens,
                     Sources sources)
    : site_(std::make_shared<Site>(std::move(config), database, tokens, std::move(sources))) {}

Dashboard::~Dashboard() { site_->Close(); }

v1::HttpStatus Dashboard::Listen() { return site_->Listen(); }

absl::StatusOr<v1::CreateDashboardLinkResponse> Dashboard::NewLink(
    const v1::CreateDashboardLinkRequest& request, const Caller& caller) {
  if (request.sign_out_others()) {
    PERCH_RETURN_IF_ERROR(site_->access().Revoke(
        caller.is_operator() ? std::nullopt : std::optional(caller.token_id())));
  }
  const v1::HttpStatus status = Listen();
  if (status.url().empty())
    return absl::FailedPreconditionError("there is no dashboard: " + status.error());
  v1::CreateDashboardLinkResponse link;
  *link.mutable_expire_time() = ToProto(absl::Now() + DashboardAccess::kCodeLife);
  PERCH_ASSIGN_OR_RETURN(const std::string code, site_->access().NewCode(caller.token_id()));
  // After the "#", which a browser sends to nobody.
  link.set_url(absl::StrCat(status.url(), "#/?tenant=", caller.tenant, "&code=", code));
  return link;
}

}  // namespace perch
