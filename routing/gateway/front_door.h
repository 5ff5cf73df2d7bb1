#pragma once

#include <string>

#include "perch/keeper/v1/keeper.pb.h"
#include "routing/gateway/proxy_route.h"

namespace perch {

// Where the executor's requests arrive. It turns away whoever lacks the session's secret, and sends
// each request through the proxy or round it. Safe to call from any thread.
class FrontDoor {
 public:
  // `route` and `proxy` are null on the Direct path. The arguments must outlive this.
  FrontDoor(const gateway::v1::Plan& plan, Providers& providers, Books& books, ProxyRoute* route,
            ProxyProcess* proxy);

  // How the executor reaches it at `port`.
  keeper::v1::Gateway Address(int port) const;

  void Serve(HttpStream& client, HttpHead head);

 private:
  bool offers_retrieval() const { return proxy_ != nullptr && plan_.proxy().expose_retrieval(); }
  void ServeModelRequest(HttpStream& client, const std::string& provider_name, Provider& provider,
                         HttpHead head, std::unique_ptr<const ModelRequest> request);

  const gateway::v1::Plan& plan_;
  Providers& providers_;
  Books& books_;
  ProxyRoute* const route_;
  ProxyProcess* const proxy_;
  // Apart, since the first is in the agent's settings and arguments.
  const std::string path_secret_;
  const std::string mcp_token_;
};

}  // namespace perch
