// What differs between the compression proxies.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "base/process.h"
#include "perch/gateway/v1/gateway.pb.h"
#include "policy/path_choice.h"
#include "routing/http/client.h"

namespace perch {

// Where one session's proxy lives.
struct ProxySite {
  const gateway::v1::Proxy& plan;
  // Its own, and private.
  std::string directory;
  int port = 0;
  // The gateway's outer side, which has each provider under its name.
  Url upstream;
};

// What a running proxy says of itself.
struct ProxyIdentity {
  std::string version;
  pid_t pid = 0;
  // Set if it is not the program, or not in the mode, that was asked for.
  std::optional<PathFault> fault;
};

// The tool through which a model gets back what a proxy removed. It takes one string.
struct RetrievalTool {
  std::string name;
  std::string description;
  std::string parameter;
};

// Safe to call from any thread, once it has been prepared.
class ProxyKind {
 public:
  virtual ~ProxyKind() = default;

  // Verifies what it runs beside the proxy, writes its files, and returns the proxy's arguments and
  // variables. Errors are as for PinnedProgram::Load.
  virtual absl::StatusOr<Program> Prepare() = 0;
  // Nothing while it is not ready.
  virtual std::optional<ProxyIdentity> Identify(HttpClient& proxy) const = 0;

  // The path on the proxy that stands for "/v1". `agent` is empty for a command.
  virtual std::string ApiPath(const std::string& agent, bool chatgpt_login) const = 0;

  virtual RetrievalTool retrieval_tool() const = 0;
  virtual absl::StatusOr<std::string> Retrieve(HttpClient& proxy,
                                               const std::string& handle) const = 0;
};

std::unique_ptr<ProxyKind> MakeCavemanKind(ProxySite site);
std::unique_ptr<ProxyKind> MakeHeadroomKind(ProxySite site);

// "Caveman" or "Headroom" if that is what answers there, and otherwise "". DEADLINE_EXCEEDED if it
// is too slow to tell.
absl::StatusOr<std::string> NameProxyAt(HttpClient& server);

// How long a proxy gets to answer a question about itself.
inline constexpr absl::Duration kProbeTimeout = absl::Seconds(2);

}  // namespace perch
