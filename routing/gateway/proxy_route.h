#pragma once

#include <memory>
#include <optional>
#include <string>

#include "routing/gateway/exactness.h"
#include "routing/gateway/outer_side.h"

namespace perch {

// A session's way through its proxy, from the agent's side. Safe to call from any thread.
class ProxyRoute {
 public:
  // The arguments must outlive this.
  ProxyRoute(const gateway::v1::Plan& plan, const Lease& lease, ProxyProcess& proxy, Books& books);

  // Takes the agent's request through the proxy, shielded, and answers it. `head` has no hop-by-hop
  // fields, and a target such as "/v1/messages".
  void Send(HttpStream& agent, uint64_t turn, const std::string& provider_name, Provider& provider,
            HttpHead head, std::unique_ptr<const ModelRequest> request);

  // For a ChatGPT login, with nothing shielded and no outer side.
  void SendOneSided(HttpStream& agent, HttpHead head, const ModelRequest& request);

  OuterSide& outer_side() { return outer_side_; }
  ProxyWatch& watch() { return watch_; }
  // The end of the proxy's output, without credentials.
  std::string ProxyLog() const { return secrets_.Mask(proxy_.LogTail()); }

  absl::Status Close() { return witness_.Close(); }

 private:
  std::string TargetOnProxy(absl::string_view target, bool chatgpt_login) const;

  const gateway::v1::Plan& plan_;
  const Lease& lease_;
  ProxyProcess& proxy_;
  Books& books_;
  std::optional<ToolOutcomes> outcomes_;
  const Exactness exactness_;
  Secrets secrets_;
  Witness witness_;
  ProxyWatch watch_;
  Exchanges exchanges_;
  OuterSide outer_side_{exchanges_, secrets_, witness_, watch_, books_};
};

}  // namespace perch
