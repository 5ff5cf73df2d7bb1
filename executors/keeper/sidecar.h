#pragma once

#include <sys/types.h>

#include <optional>

#include "executors/keeper/channel.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// The session's gateway, as its keeper sees it. It runs beside the steps, outside their limits and
// sweeps, and ends by itself once the keeper has gone.
class Sidecar {
 public:
  explicit Sidecar(const keeper::v1::Step& step);
  Sidecar(const Sidecar&) = delete;
  Sidecar& operator=(const Sidecar&) = delete;
  ~Sidecar() { Stop(); }

  // 0 once it has been stopped.
  pid_t pid() const { return pid_; }
  // Readable when Read has something to do. Negative if it never will.
  int fd() const { return channel_ ? channel_->fd() : -1; }
  void Read();

  // The outcome of its preflight, once that is known.
  const std::optional<keeper::v1::Gateway>& preflight() const { return preflight_; }
  // Why the session must end, or UNSPECIFIED.
  v1::ExitReason stop_reason() const { return stop_reason_; }

  // Lets it close its books and end its proxy, and waits until it has. One that takes too long is
  // killed, with all that it started.
  void Stop();

 private:
  void OnGone(const std::string& cause);

  pid_t pid_ = 0;
  UniqueFd exited_;
  std::optional<Channel> channel_;
  std::optional<keeper::v1::Gateway> preflight_;
  v1::ExitReason stop_reason_ = v1::EXIT_REASON_UNSPECIFIED;
  // Its last word is a notice, so an end without one is a crash.
  bool stopping_ = false;
  bool answered_stop_ = false;
};

}  // namespace perch
