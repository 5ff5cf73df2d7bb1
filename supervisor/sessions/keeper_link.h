#pragma once

#include <functional>
#include <memory>

#include "base/event_loop.h"
#include "base/status.h"
#include "executors/keeper/channel.h"
#include "supervisor/sessions/services.h"

namespace perch {

// The daemon's connection to one keeper. For the loop's thread only.
class KeeperLink {
 public:
  struct Handlers {
    std::function<void(const keeper::v1::Report&)> on_report;
    // The keeper is gone, never accepted, or is refused. The handler may destroy the link.
    std::function<void()> on_closed;
  };

  // Starts a keeper. It inherits the lock that `locked_directory` holds and a socket that already
  // listens, so there is no moment at which a live keeper looks absent.
  static absl::StatusOr<std::unique_ptr<KeeperLink>> Spawn(Services& services,
                                                           const SessionDirectory& directory,
                                                           int locked_directory, Handlers handlers);
  // Connects to the keeper that holds the lock on the open directory.
  static absl::StatusOr<std::unique_ptr<KeeperLink>> Attach(EventLoop& loop, int directory,
                                                            Handlers handlers);

  void Send(keeper::v1::Request request);
  // Set if the keeper is of a later release. Nothing that it reported has been passed on.
  const absl::Status& refusal() const { return refusal_; }
  // The keeper is this daemon's child, and so had nothing from an earlier daemon.
  bool spawned_here() const { return child_ != 0; }

 private:
  KeeperLink(EventLoop& loop, UniqueFd socket, Handlers handlers);

  void Await();
  void OnReady();

  EventLoop& loop_;
  Channel channel_;
  Handlers handlers_;
  pid_t child_ = 0;
  absl::Status refusal_;
  Pending ready_;
};

}  // namespace perch
