#pragma once

#include <memory>
#include <optional>
#include <string>

#include "routing/paths/proxy_kind.h"

namespace perch {

// One session's private proxy. The calling process must be its subreaper, and have no other child
// that it needs. Once it has started, every call but Stop is safe from any thread.
class ProxyProcess {
 public:
  // `plan` must outlive this. `directory` becomes the proxy's own, and may hold an earlier turn's
  // state. `upstream` is the gateway's outer side.
  ProxyProcess(const gateway::v1::Proxy& plan, std::string directory, Url upstream);

  // Verifies it, starts it, waits until it is ready, and checks its identity and mode. Gives up
  // once `abandoned` is readable. After a fault, call Stop.
  std::optional<PathFault> Start(int abandoned);
  // Ends it and all that it started. With `keep_state` it first gets time to write that out.
  void Stop(bool keep_state);

  // "Caveman" or "Headroom".
  std::string name() const;
  const std::string& version() const { return version_; }
  const ProxyKind& kind() const { return *kind_; }
  HttpClient& client() { return *client_; }

  // Readable once it has exited.
  int exit_fd() const { return exited_.get(); }
  // Such as "exited with code 1". Empty if it still runs after `wait`.
  std::string HowItEnded(absl::Duration wait) const;
  // The end of what it has printed.
  std::string LogTail() const;

 private:
  absl::StatusOr<int> ReservePort();
  Environment CommonVariables() const;
  std::optional<PathFault> AwaitReady(int abandoned);
  bool Owns(pid_t pid) const;

  const gateway::v1::Proxy& plan_;
  const std::string directory_;
  const Url upstream_;
  UniqueFd reserved_port_;
  UniqueFd log_;
  std::unique_ptr<ProxyKind> kind_;
  std::optional<HttpClient> client_;
  pid_t pid_ = 0;
  UniqueFd exited_;
  std::string version_;
};

}  // namespace perch
