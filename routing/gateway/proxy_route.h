#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "routing/gateway/exactness.h"
#include "routing/gateway/exchange.h"
#include "routing/gateway/witness.h"
#include "routing/paths/proxy_process.h"

namespace perch {

// A session's way through its proxy: the shield on the way in, the check and the witness on the way
// out, and the check of the reply on the way back. Safe to call from any thread.
class ProxyRoute {
 public:
  // The arguments must outlive this.
  ProxyRoute(const gateway::v1::Plan& plan, const Lease& lease, ProxyProcess& proxy, Books& books);

  // The inner side: takes the agent's request through the proxy, and answers it. `head` has no
  // hop-by-hop fields, and a target such as "/v1/messages".
  void Send(HttpStream& agent, uint64_t turn, const std::string& provider_name, Provider& provider,
            HttpHead head, std::unique_ptr<const ModelRequest> request);

  // The outer side: takes a request from the proxy to the provider.
  void Forward(HttpStream& proxy, HttpHead head);

  // For a ChatGPT login, with nothing shielded and no outer side.
  void SendOneSided(HttpStream& agent, HttpHead head, const ModelRequest& request);

  // Ends the session, with the reason that fits what the proxy was doing.
  void OnProxyExit();

  absl::Status Close() { return witness_.Close(); }

 private:
  std::string TargetOnProxy(absl::string_view target, bool chatgpt_login) const;
  // The proxy's connection broke or its patience ran out.
  void OnProxyFault(const absl::Status& fault);

  const gateway::v1::Plan& plan_;
  const Lease& lease_;
  ProxyProcess& proxy_;
  Books& books_;
  const absl::Duration hang_timeout_;
  std::optional<ToolOutcomes> outcomes_;
  const Exactness exactness_;
  Witness witness_;
  Exchanges exchanges_;
  std::atomic<int> held_requests_ = 0;
  std::atomic<int> own_errors_in_a_row_ = 0;
};

}  // namespace perch
