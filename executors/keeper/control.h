#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "base/unique_fd.h"
#include "executors/keeper/channel.h"
#include "executors/keeper/clock.h"
#include "executors/keeper/sidecar.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// All that reaches a keeper from outside: the daemon of the moment, its gateway, and signals.
class Control {
 public:
  // Blocks the signals that it reads.
  explicit Control(UniqueFd listener);

  // Sleeps until `deadline`, a signal, a message or input on one of `inputs`, and serves the
  // daemon.
  void Wait(Instant deadline, const std::vector<int>& inputs = {});

  // Serves until the order to launch comes. Nothing if the keeper should exit instead: the session
  // was cancelled, its directory is gone, the daemon left without giving it anything to hold, or
  // the gateway that the launch needs has failed since its preflight.
  std::optional<keeper::v1::Launch> AwaitLaunch();

  // CANCELLED once the daemon has asked for that, KEEPER_LOST once the keeper itself has been told
  // to terminate, the gateway's reason once it has one, and otherwise UNSPECIFIED.
  v1::ExitReason stop_request() const { return stop_request_; }

  // 0 if no gateway runs.
  pid_t gateway_pid() const { return gateway_ ? gateway_->pid() : 0; }
  // Ends the gateway, if there is one, and returns its reason to end the session, if it has one.
  v1::ExitReason StopGateway();

  void ReportStart(int64_t unix_micros);
  void ReportChecking();
  void ReportSynced(uint64_t stdout_bytes, uint64_t stderr_bytes);

 private:
  void ReadSignals();
  void ServeDaemon();
  void HearGateway();
  // Tells the daemon, which plans the launch again with another keeper.
  void WithdrawGateway();
  void Obey(keeper::v1::Request& request);
  void RequestStop(v1::ExitReason reason);
  void SendReport();

  UniqueFd listener_;
  UniqueFd signals_;
  std::optional<Channel> daemon_;
  std::optional<Sidecar> gateway_;
  // The launch depends on it.
  bool uses_gateway_ = false;
  keeper::v1::Report report_;
  bool report_is_due_ = false;
  std::optional<keeper::v1::Launch> launch_;
  v1::ExitReason stop_request_ = v1::EXIT_REASON_UNSPECIFIED;
};

}  // namespace perch
