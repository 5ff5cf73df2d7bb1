#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "base/steady_time.h"
#include "routing/wire/reply.h"

namespace perch {

// What the provider has answered so far to the calls that were made for one request.
class ReplyLog {
 public:
  struct Call {
    // Set once the provider has accepted the call.
    std::optional<ReplyReader> reader;
    // Its response, whatever the status, has arrived whole.
    bool whole = false;
    // It never will, by the provider's or the network's fault.
    bool failed = false;
  };

  struct Calls {
    // The last one that the provider accepted. Null if there is none.
    const ModelReply* LatestReply() const {
      for (auto call = all.rbegin(); call != all.rend(); ++call) {
        if (call->reader) return &call->reader->reply();
      }
      return nullptr;
    }
    // How long at least one has been open.
    absl::Duration ProviderTime() const {
      return closed_time + (open > 0 ? SteadyNow() - changed : absl::ZeroDuration());
    }
    Call& Open() {
      if (open++ == 0) changed = SteadyNow();
      return all.emplace_back();
    }
    void Close() {
      const absl::Duration time = ProviderTime();
      if (--open > 0) return;
      closed_time = time;
      changed = SteadyNow();
    }

    std::deque<Call> all;
    int open = 0;
    // When `open` last came to zero or left it.
    absl::Time changed = SteadyNow();
    absl::Duration closed_time;
  };

  // The only way in, from any thread. A Call stays where it is, and is used only in here.
  template <typename Use>
  auto With(Use use) {
    const std::lock_guard lock(mutex_);
    return use(calls_);
  }

 private:
  std::mutex mutex_;
  Calls calls_;
};

}  // namespace perch
