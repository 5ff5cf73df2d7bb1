#include "routing/gateway/proxy_watch.h"

#include "absl/strings/str_cat.h"

namespace perch {
namespace {

// A process's connections close a moment before it is seen to have ended.
constexpr absl::Duration kExitDelay = absl::Milliseconds(500);

}  // namespace

void ProxyWatch::BeginRequest() {
  const std::lock_guard lock(mutex_);
  ++held_requests_;
}

void ProxyWatch::EndRequest() {
  const std::lock_guard lock(mutex_);
  if (--held_requests_ == 0) idle_.notify_all();
}

void ProxyWatch::OnExit() {
  // A reply that it sent whole may still be on its way to the agent. A request that it broke off
  // reports that before it ends.
  ReportExit(!AwaitIdle(kExitDelay));
}

bool ProxyWatch::AwaitIdle(absl::Duration patience) {
  std::unique_lock lock(mutex_);
  return idle_.wait_for(lock, absl::ToChronoMilliseconds(patience),
                        [this] { return held_requests_ == 0; });
}

void ProxyWatch::ReportExit(bool busy) {
  books_.Stop({busy ? v1::EXIT_REASON_PROXY_DIED : v1::EXIT_REASON_PROXY_EXITED_IDLE,
               absl::StrCat(proxy_.name(), " ", proxy_.HowItEnded(absl::ZeroDuration()),
                            busy ? " while it held a request" : " between requests")});
}

bool ProxyWatch::NoticeExit() {
  if (proxy_.HowItEnded(kExitDelay).empty()) return false;
  ReportExit(!AwaitIdle(absl::ZeroDuration()));
  return true;
}

void ProxyWatch::OnFault(const absl::Status& fault) {
  if (absl::IsDeadlineExceeded(fault)) {
    books_.Stop({v1::EXIT_REASON_PROXY_HUNG,
                 absl::StrCat(proxy_.name(), " held a request for its hang_timeout of ",
                              absl::FormatDuration(hang_timeout_))});
  } else if (!NoticeExit()) {
    books_.Stop({v1::EXIT_REASON_PROXY_FAILED,
                 absl::StrCat(proxy_.name(), " failed a request: ", fault.message())});
  }
}

}  // namespace perch
