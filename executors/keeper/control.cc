#include "executors/keeper/control.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "base/format_version.h"
#include "base/status.h"
#include "base/unix_user.h"
#include "executors/keeper/session_directory.h"

namespace perch {
namespace {

constexpr Millis kOrphanCheckInterval(5000);

bool DirectoryWasDeleted() {
  struct stat info{};
  return fstat(kKeeperLockFd, &info) != 0 || info.st_nlink == 0;
}

}  // namespace

Control::Control(UniqueFd listener) : listener_(std::move(listener)) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGUSR1, SIGXFSZ}) {
    sigaddset(&signals, signal);
  }
  PERCH_CHECK(sigprocmask(SIG_BLOCK, &signals, nullptr) == 0);
  signals_.Reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  PERCH_CHECK(signals_.valid());
  report_.set_protocol_version(kKeeperProtocolVersion);
  report_.set_switches_users(CheckCanSwitchUsers().ok());
}

void Control::Wait(Instant deadline, const std::vector<int>& inputs) {
  std::vector<pollfd> watched = {{signals_.get(), POLLIN},
                                 {listener_.get(), POLLIN},
                                 {gateway_ ? gateway_->fd() : -1, POLLIN}};
  if (daemon_) {
    watched.push_back({daemon_->fd(), POLLIN});
    if (daemon_->has_unsent()) watched.back().events |= POLLOUT;
  }
  for (const int fd : inputs) watched.push_back({fd, POLLIN});
  const int64_t left = std::chrono::ceil<Millis>(deadline - Clock::now()).count();
  poll(watched.data(), watched.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));

  if (watched[0].revents != 0) ReadSignals();
  if (watched[2].revents != 0) HearGateway();
  // What an earlier daemon said counts, so it is read before its successor is told anything.
  if (daemon_ && (watched[3].revents != 0 || watched[1].revents != 0)) ServeDaemon();
  if (watched[1].revents != 0) {
    UniqueFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) return;
    daemon_.emplace(std::move(socket));
    SendReport();
    ServeDaemon();
  }
}

std::optional<keeper::v1::Launch> Control::AwaitLaunch() {
  // The daemon connects before it spawns a keeper, so the first wait finds it.
  do {
    Wait(daemon_ ? kNever : Clock::now() + kOrphanCheckInterval);
    if (stop_request_ != v1::EXIT_REASON_UNSPECIFIED) return std::nullopt;
    if (!launch_) continue;
    PERCH_CHECK(gateway_ || !launch_->uses_gateway());
    if (!launch_->uses_gateway()) {
      StopGateway();
    } else if (gateway_->Read(); gateway_->stop_reason() != v1::EXIT_REASON_UNSPECIFIED) {
      WithdrawGateway();
      return std::nullopt;
    }
    uses_gateway_ = launch_->uses_gateway();
    report_.clear_gateway();
    return std::exchange(launch_, std::nullopt);
  } while (daemon_ || (report_.has_parked() && !DirectoryWasDeleted()));
  return std::nullopt;
}

v1::ExitReason Control::StopGateway() {
  if (!gateway_) return v1::EXIT_REASON_UNSPECIFIED;
  gateway_->Stop();
  const v1::ExitReason reason = gateway_->stop_reason();
  gateway_.reset();
  return reason;
}

void Control::HearGateway() {
  gateway_->Read();
  if (uses_gateway_) {
    RequestStop(gateway_->stop_reason());
    if (report_.gateway_stop_reason() == gateway_->stop_reason()) return;
    report_.set_gateway_stop_reason(gateway_->stop_reason());
    return SendReport();
  }
  if (!gateway_->preflight() || report_.has_gateway()) return;
  *report_.mutable_gateway() = *gateway_->preflight();
  SendReport();
}

void Control::WithdrawGateway() {
  const bool is_gateways = gateway_->stop_reason() == v1::EXIT_REASON_GATEWAY_DIED;
  keeper::v1::Gateway& gateway = *report_.mutable_gateway();
  gateway.Clear();
  gateway.set_fault(is_gateways ? v1::PATH_REASON_GATEWAY_UNAVAILABLE
                                : v1::PATH_REASON_PROXY_START_FAILED);
  gateway.set_fault_detail(is_gateways ? "perch-gateway exited before the launch"
                                       : "the proxy exited between its preflight and the launch");
  SendReport();
}

void Control::ReportStart(int64_t unix_micros) {
  report_.set_start_unix_micros(unix_micros);
  SendReport();
}

void Control::ReportChecking() {
  report_.set_checking(true);
  SendReport();
}

void Control::ReportSynced(uint64_t stdout_bytes, uint64_t stderr_bytes) {
  report_.set_stdout_synced(stdout_bytes);
  report_.set_stderr_synced(stderr_bytes);
  SendReport();
}

void Control::ReadSignals() {
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof info) == sizeof info) {
    if (info.ssi_signo == SIGUSR1) RequestStop(v1::EXIT_REASON_CANCELLED);
    if (info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM) {
      RequestStop(v1::EXIT_REASON_KEEPER_LOST);
    }
  }
}

void Control::ServeDaemon() {
  daemon_->Flush();
  if (report_is_due_) SendReport();
  for (keeper::v1::Request request; daemon_->Receive(request);) Obey(request);
  if (daemon_->closed()) daemon_.reset();
}

void Control::Obey(keeper::v1::Request& request) {
  if (request.has_cancel()) RequestStop(v1::EXIT_REASON_CANCELLED);
  if (report_.launching()) return;
  const absl::Status known =
      CheckVersion("its daemon's protocol", request.protocol_version(), kKeeperProtocolVersion);
  if (!known.ok()) {
    // Nothing is launched yet, and a field that it skipped might have been a limit.
    std::fprintf(stderr, "perch-keeper: %s\n", std::string(known.message()).c_str());
    return RequestStop(v1::EXIT_REASON_KEEPER_LOST);
  }
  if (request.has_park()) *report_.mutable_parked() = std::move(*request.mutable_park());
  if (request.has_prepare() && !report_.preparing()) {
    report_.set_preparing(true);
    gateway_.emplace(request.prepare().gateway());
    HearGateway();
  }
  if (request.has_launch()) {
    launch_ = std::move(*request.mutable_launch());
    report_.set_launching(true);
    report_.clear_parked();
  }
}

void Control::RequestStop(v1::ExitReason reason) {
  if (stop_request_ == v1::EXIT_REASON_UNSPECIFIED) stop_request_ = reason;
}

void Control::SendReport() {
  // A daemon that is not reading gets only the latest report, once it does.
  report_is_due_ = daemon_ && daemon_->has_unsent();
  if (daemon_ && !report_is_due_) daemon_->Send(report_);
}

}  // namespace perch
