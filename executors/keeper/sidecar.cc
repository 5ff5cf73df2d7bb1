#include "executors/keeper/sidecar.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>

#include "base/descendants.h"
#include "base/files.h"
#include "base/process.h"
#include "base/process_table.h"
#include "base/text.h"

namespace perch {
namespace {

// More than a gateway gives its proxy to drain.
constexpr int kStopPatienceMs = 15'000;

}  // namespace

Sidecar::Sidecar(const keeper::v1::Step& step) {
  // So that the proxy of a gateway that is killed stays within reach.
  PERCH_CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  const absl::Status started = [&] {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
      return ErrnoError("socketpair");
    }
    const UniqueFd its_end(ends[1]);
    channel_.emplace(UniqueFd(ends[0]));
    Program program{.argv = {step.program()}, .directory = step.directory()};
    for (const std::string& entry : step.environment()) AddEntry(entry, program.environment);
    PERCH_ASSIGN_OR_RETURN(const UniqueFd plan, MemoryFile(step.input()));
    static_assert(kGatewayChannelFd == 3);
    PERCH_ASSIGN_OR_RETURN(pid_, Spawn(program, {plan.get(), -1, STDERR_FILENO, its_end.get()}));
    exited_ = OpenPidFd(pid_);
    return absl::OkStatus();
  }();
  if (!started.ok()) OnGone(ToValidUtf8(started.message()));
}

void Sidecar::Read() {
  if (!channel_) return;
  for (keeper::v1::GatewayNotice notice; channel_->Receive(notice);) {
    if (notice.has_ready()) preflight_ = notice.ready();
    if (stop_reason_ == v1::EXIT_REASON_UNSPECIFIED) stop_reason_ = notice.stop_reason();
    answered_stop_ = stopping_;
  }
  if (channel_->closed()) OnGone("perch-gateway exited: see the daemon's log");
}

void Sidecar::OnGone(const std::string& cause) {
  channel_.reset();
  if (!answered_stop_ && stop_reason_ == v1::EXIT_REASON_UNSPECIFIED) {
    stop_reason_ = v1::EXIT_REASON_GATEWAY_DIED;
  }
  if (preflight_) return;
  preflight_.emplace().set_fault(v1::PATH_REASON_GATEWAY_UNAVAILABLE);
  preflight_->set_fault_detail(cause);
}

void Sidecar::Stop() {
  if (pid_ == 0) return;
  Read();
  stopping_ = true;
  if (channel_) shutdown(channel_->fd(), SHUT_WR);
  pollfd exited{exited_.get(), POLLIN};
  poll(&exited, 1, kStopPatienceMs);
  Read();
  OnGone("perch-gateway did not stop");
  // No step is running, so whatever is left is the gateway's.
  KillDescendants(absl::Milliseconds(kStopPatienceMs));
  pid_ = 0;
}

}  // namespace perch
