#include "routing/gateway/proxy_watch.h"

#include "absl/strings/str_cat.h"

namespace perch {
namespace {

// A process's connections close a moment before it is seen to have ended.
constexpr absl::Duration kExitDelay = absl::Milliseconds(500);

}  // namespace

void ProxyWatch::OnExit() {
  const bool busy = held_requests_ > 0;
  books_.Stop({busy ? v1::EXIT_REASON_PROXY_DIED : v1::EXIT_REASON_PROXY_EXITED_IDLE,
               absl::StrCat(proxy_.name(), " ", proxy_.HowItEnded(absl::ZeroDuration()),
                            busy ? " while it held a request" : " between requests")});
}

bool ProxyWatch::NoticeExit() {
  if (proxy_.HowItEnded(kExitDelay).empty()) return false;
  OnExit();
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
