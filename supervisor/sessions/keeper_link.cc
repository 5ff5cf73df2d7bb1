#include "supervisor/sessions/keeper_link.h"

#include <sys/stat.h>

#include "base/format_version.h"
#include "base/process.h"
#include "base/unix_socket.h"
#include "policy/environment.h"

namespace perch {
namespace {

// A keeper shares the daemon's log if that is a file. A pipe it would hold open after the daemon
// has gone, for a reader that waits for its end.
int KeeperLog() {
  struct stat info{};
  return fstat(STDERR_FILENO, &info) == 0 && S_ISREG(info.st_mode) ? STDERR_FILENO : -1;
}

}  // namespace

absl::StatusOr<std::unique_ptr<KeeperLink>> KeeperLink::Spawn(Services& services,
                                                              const SessionDirectory& directory,
                                                              int locked_directory,
                                                              Handlers handlers) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd listener, ListenAt(locked_directory, kControlSocketName));
  PERCH_ASSIGN_OR_RETURN(std::unique_ptr<KeeperLink> link,
                         Attach(services.loop, locked_directory, std::move(handlers)));
  static_assert(kKeeperLockFd == 3 && kKeeperListenerFd == 4);
  PERCH_ASSIGN_OR_RETURN(link->child_,
                         perch::Spawn({{services.keeper_program, directory.path()},
                                       ServiceVariables(services.environment)},
                                      {-1, -1, KeeperLog(), locked_directory, listener.get()}));
  return link;
}

absl::StatusOr<std::unique_ptr<KeeperLink>> KeeperLink::Attach(EventLoop& loop, int directory,
                                                               Handlers handlers) {
  PERCH_ASSIGN_OR_RETURN(UniqueFd socket, ConnectAt(directory, kControlSocketName));
  return std::unique_ptr<KeeperLink>(new KeeperLink(loop, std::move(socket), std::move(handlers)));
}

KeeperLink::KeeperLink(EventLoop& loop, UniqueFd socket, Handlers handlers)
    : loop_(loop), channel_(std::move(socket)), handlers_(std::move(handlers)) {
  Await();
}

void KeeperLink::Send(keeper::v1::Request request) {
  request.set_protocol_version(kKeeperProtocolVersion);
  channel_.Send(request);
  if (channel_.has_unsent()) Await();
}

void KeeperLink::Await() {
  ready_.reset();
  ready_ = loop_.WhenReady(channel_.fd(), channel_.has_unsent(), [this] { OnReady(); });
}

void KeeperLink::OnReady() {
  channel_.Flush();
  for (keeper::v1::Report report; refusal_.ok() && channel_.Receive(report);) {
    refusal_ =
        CheckVersion("its keeper's protocol", report.protocol_version(), kKeeperProtocolVersion);
    if (refusal_.ok()) handlers_.on_report(report);
  }
  if (refusal_.ok() && !channel_.closed()) return Await();
  if (spawned_here()) loop_.Reap(child_);
  std::exchange(handlers_.on_closed, nullptr)();
}

}  // namespace perch
