// perch-gateway stands between one session's agent and its provider, on both sides of the session's
// proxy if it has one, and between that agent and its Memory and Context. Its keeper starts it with
// a plan on stdin, and ends it by closing their socket.

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/format_version.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "executors/keeper/channel.h"
#include "routing/gateway/front_door.h"
#include "routing/gateway/retrieval_tools.h"
#include "routing/http/server.h"
#include "routing/knowledge/router.h"

namespace perch {
namespace {

constexpr int kSaveIntervalMs = 200;
// For requests that the executor left behind to notice, and be counted.
constexpr absl::Duration kSettleTime = absl::Seconds(3);

// Threads use it until the process exits, so it is never destroyed.
class GatewayProgram {
 public:
  explicit GatewayProgram(gateway::v1::Plan plan)
      : plan_(std::move(plan)), files_(plan_.directory()), books_(plan_), providers_(plan_) {}

  absl::Status Run() {
    if (absl::Status known = CheckVersions(); !known.ok()) {
      keeper::v1::GatewayNotice notice;
      notice.mutable_ready()->set_fault(v1::PATH_REASON_GATEWAY_UNAVAILABLE);
      notice.mutable_ready()->set_fault_detail(ToValidUtf8(known.message()));
      keeper_.Send(notice);
      return known;
    }
    PERCH_RETURN_IF_ERROR(TakeDirectory());
    absl::Status status = Open();
    if (status.ok()) Serve();
    status.Update(Close());
    return status;
  }

 private:
  absl::Status CheckVersions() const {
    PERCH_RETURN_IF_ERROR(
        CheckVersion("the gateway's plan", plan_.format_version(), kGatewayFormatVersion));
    return files_.ReadAccount().status();
  }

  // A gateway whose keeper was killed before the launch may still be cleaning up.
  absl::Status TakeDirectory() {
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(files_.path()));
    PERCH_ASSIGN_OR_RETURN(lock_, OpenDirectory(files_.path()));
    while (!KeeperHasLeft(/*wait_ms=*/0)) {
      PERCH_ASSIGN_OR_RETURN(const bool locked, TryLock(lock_.get()));
      if (locked) return absl::OkStatus();
      KeeperHasLeft(/*wait_ms=*/10);
    }
    return absl::CancelledError("its keeper has left");
  }

  absl::Status Open() {
    std::optional<PathFault> fault;
    if (plan_.has_proxy() || plan_.forbids_proxies()) fault = FindChainedProxy();
    if (plan_.has_proxy() && !fault) {
      PERCH_ASSIGN_OR_RETURN(Listener outer_side, Listener::Open());
      absl::StatusOr<Lease> lease = Lease::Open(plan_.lease_directory());
      if (lease.ok()) {
        lease_ = *std::move(lease);
        fault = StartProxy(std::move(outer_side));
      } else {
        fault = {v1::PATH_REASON_PROXY_START_FAILED, std::string(lease.status().message())};
      }
    }
    std::map<std::string, v1::SourceFault> source_faults;
    if (!plan_.sources().empty()) {
      source_faults = router_.emplace(plan_, files_.calls()).Connect();
      tools_.emplace(*router_);
    } else if (route_ && plan_.proxy().expose_retrieval()) {
      tools_.emplace(retrieval_.emplace(*proxy_));
    }
    // Without its proxy it still serves, since a spend limit needs it on the Direct path too.
    FrontDoor& door = door_.emplace(plan_, providers_, books_, route_ ? &*route_ : nullptr,
                                    tools_ ? &*tools_ : nullptr);
    PERCH_ASSIGN_OR_RETURN(Listener inner_side, Listener::Open());
    keeper::v1::GatewayNotice notice;
    *notice.mutable_ready() = door.Address(inner_side.port);
    notice.mutable_ready()->mutable_source_faults()->insert(source_faults.begin(),
                                                            source_faults.end());
    if (fault) {
      notice.mutable_ready()->set_fault(fault->reason);
      notice.mutable_ready()->set_fault_detail(ToValidUtf8(fault->detail));
    }
    ServingRules rules;
    if (plan_.has_executor_uid()) rules.only_user = plan_.executor_uid();
    Listen(std::move(inner_side), door, &FrontDoor::Serve, rules);
    PERCH_RETURN_IF_ERROR(books_.Save(/*complete=*/false));
    keeper_.Send(notice);
    return absl::OkStatus();
  }

  std::optional<PathFault> FindChainedProxy() {
    for (const auto& [name, upstream] : plan_.upstreams()) {
      Provider& provider = *providers_.Find(name, /*chatgpt_login=*/false);
      if (!upstream.may_be_proxy() || !provider.status().ok()) continue;
      const Url& url = provider.client().url();
      if (!url.IsLoopback() && !plan_.forbids_proxies()) continue;
      const std::string proxy =
          NameProxyAt(provider.client())
              .value_or(plan_.forbids_proxies() ? "something too slow to say if it is a proxy"
                                                : "");
      if (proxy.empty()) continue;
      return PathFault{v1::PATH_REASON_ALREADY_PROXIED,
                       absl::StrCat(proxy, " already answers at ", url.Authority(),
                                    ", where requests for ", name, " go")};
    }
    return std::nullopt;
  }

  std::optional<PathFault> StartProxy(Listener outer_side) {
    const gateway::v1::Proxy& plan = plan_.proxy();
    proxy_.emplace(plan, lease_->PathOf(plan.path() == v1::PATH_CAVEMAN ? "caveman" : "headroom"),
                   Url::Loopback(outer_side.port));
    if (std::optional<PathFault> fault = proxy_->Start(keeper_.fd())) {
      proxy_->Stop(/*keep_state=*/false);
      fault->detail = absl::StrCat(proxy_->name(), ": ", fault->detail);
      return fault;
    }
    Listen(std::move(outer_side), route_.emplace(plan_, *lease_, *proxy_, books_).outer_side(),
           &OuterSide::Serve);
    books_.Update([&](v1::Traffic& traffic) {
      traffic.set_effect(v1::PROXY_EFFECT_BYPASSED);
      traffic.set_retrieval_exposed(plan.expose_retrieval());
      traffic.set_proxy_version(proxy_->version());
      traffic.set_proxy_sha256(plan.program().sha256());
      if (plan.path() == v1::PATH_HEADROOM) {
        traffic.set_proxy_mode(plan.mode());
      } else if (plan.expose_retrieval()) {
        traffic.set_helper_sha256(plan.helper().sha256());
      }
    });
    return std::nullopt;
  }

  template <typename Server>
  void Listen(Listener listener, Server& server, void (Server::*serve)(HttpStream&, HttpHead),
              const ServingRules& rules = {}) {
    const auto handler = [this, &server, serve](HttpStream& client, HttpHead head) {
      ++active_;
      (server.*serve)(client, std::move(head));
      --active_;
    };
    ServeForEver(std::move(listener), handler, rules);
  }

  // Until the keeper leaves.
  void Serve() {
    enum { kKeeper, kProxyExit, kStop, kChange };
    std::array<pollfd, 4> watched = {{{keeper_.fd(), POLLIN},
                                      {route_ ? proxy_->exit_fd() : -1, POLLIN},
                                      {books_.stopped_fd(), POLLIN},
                                      {books_.changed_fd(), POLLIN}}};
    for (bool just_saved = false; watched[kKeeper].revents == 0;) {
      // Saving after every change would cost as much as relaying does.
      watched[kChange].fd = just_saved ? -1 : books_.changed_fd();
      poll(watched.data(), watched.size(), just_saved ? kSaveIntervalMs : -1);
      if (watched[kProxyExit].revents != 0) {
        watched[kProxyExit].fd = -1;
        route_->watch().OnExit();
      }
      just_saved = watched[kStop].revents != 0 || watched[kChange].revents != 0;
      if (just_saved) books_.Save(/*complete=*/false).IgnoreError();
      if (watched[kStop].revents != 0) {
        watched[kStop].fd = -1;
        TellStopReason();
      }
    }
  }

  absl::Status Close() {
    if (tools_) tools_->CancelAll();
    for (const absl::Time end = SteadyNow() + kSettleTime; active_ > 0 && SteadyNow() < end;) {
      absl::SleepFor(absl::Milliseconds(1));
    }
    absl::Status status = route_ ? route_->Close() : absl::OkStatus();
    if (router_) router_->Close();
    const v1::ExitReason reason = books_.stop_reason();
    if (route_ && reason != v1::EXIT_REASON_UNSPECIFIED && reason != v1::EXIT_REASON_SPEND_LIMIT) {
      const std::string log = route_->ProxyLog();
      if (!log.empty()) status.Update(PublishFile(files_.proxy_log(), log));
    }
    // Before the proxy is stopped, which a request that is still under way would take for its
    // death.
    status.Update(books_.Save(/*complete=*/active_ == 0));
    TellStopReason();
    if (route_) proxy_->Stop(/*keep_state=*/!plan_.closes_lease());
    if (lease_ && plan_.closes_lease()) status.Update(RemoveTree(plan_.lease_directory()));
    return status;
  }

  void TellStopReason() {
    keeper::v1::GatewayNotice notice;
    notice.set_stop_reason(books_.stop_reason());
    keeper_.Send(notice);
  }

  bool KeeperHasLeft(int wait_ms) const {
    pollfd watched{keeper_.fd(), POLLIN};
    return poll(&watched, 1, wait_ms) > 0;
  }

  const gateway::v1::Plan plan_;
  const GatewayFiles files_;
  Channel keeper_{UniqueFd(kGatewayChannelFd)};
  UniqueFd lock_;
  Books books_;
  Providers providers_;
  std::optional<Lease> lease_;
  std::optional<ProxyProcess> proxy_;
  std::optional<ProxyRoute> route_;
  std::optional<RetrievalTools> retrieval_;
  std::optional<KnowledgeRouter> router_;
  std::optional<McpEndpoint> tools_;
  std::optional<FrontDoor> door_;
  std::atomic<int> active_ = 0;
};

void ConfigureProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A service manager signals every process at once, and the keeper ends this one in order.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // One heap, which keeps the pages of an ordinary request and returns those of a huge one.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  if (argc == 2 && absl::string_view(argv[1]) == "--version") {
    std::puts("perch-gateway " PERCH_VERSION);
    return 0;
  }
  perch::gateway::v1::Plan plan;
  if (argc != 1 || fcntl(perch::kGatewayChannelFd, F_SETFD, FD_CLOEXEC) != 0 ||
      !plan.ParseFromFileDescriptor(STDIN_FILENO)) {
    std::fputs("perch-gateway is started by perch-keeper, for a session that needs one\n", stderr);
    return 2;
  }
  perch::ConfigureProcess();
  static auto* const kProgram = new perch::GatewayProgram(std::move(plan));
  const absl::Status status = kProgram->Run();
  if (!status.ok()) std::fprintf(stderr, "perch-gateway: %s\n", status.ToString().c_str());
  // Threads may still be serving, so nothing is torn down.
  std::_Exit(status.ok() ? 0 : 1);
}
