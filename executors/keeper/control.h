#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "base/unique_fd.h"
#include "executors/keeper/channel.h"
#include "executors/keeper/clock.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// All that reaches a keeper from outside: the daemon of the moment, and signals.
class Control {
 public:
  // Blocks the signals that it reads.
  explicit Control(UniqueFd listener);

  // Sleeps until `deadline`, a signal, a message or input on one of `inputs`, and serves the
  // daemon.
  void Wait(Instant deadline, const std::vector<int>& inputs = {});

  // Serves until the order to launch comes. Nothing if the keeper should exit instead: the session
  // was cancelled, its directory is gone, or the daemon left without giving it anything to hold.
  std::optional<keeper::v1::Launch> AwaitLaunch();

  // CANCELLED once the daemon has asked for that, KEEPER_LOST once the keeper itself has been told
  // to terminate, and otherwise UNSPECIFIED.
  v1::ExitReason stop_request() const { return stop_request_; }

  void ReportStart(int64_t unix_micros);
  void ReportChecking();
  void ReportSynced(uint64_t stdout_bytes, uint64_t stderr_bytes);

 private:
  void ReadSignals();
  void ServeDaemon();
  void Obey(keeper::v1::Request& request);
  void RequestStop(v1::ExitReason reason);
  void SendReport();

  UniqueFd listener_;
  UniqueFd signals_;
  std::optional<Channel> daemon_;
  keeper::v1::Report report_;
  bool report_is_due_ = false;
  std::optional<keeper::v1::Launch> launch_;
  v1::ExitReason stop_request_ = v1::EXIT_REASON_UNSPECIFIED;
};

}  // namespace perch
