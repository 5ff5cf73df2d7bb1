#pragma once

#include <string>

#include "perch/keeper/v1/keeper.pb.h"
#include "routing/gateway/proxy_route.h"
#include "routing/knowledge/mcp_endpoint.h"

namespace perch {

// Where the executor's requests arrive. It turns away whoever lacks the session's secret, and sends
// each request through the proxy or round it. Safe to call from any thread.
class FrontDoor {
 public:
  // `route` is null on the Direct path, and `tools` if there are none. The arguments must outlive
  // this.
  FrontDoor(const gateway::v1::Plan& plan, Providers& providers, Books& books, ProxyRoute* route,
            McpEndpoint* tools);

  // How the executor reaches it at `port`.
  keeper::v1::Gateway Address(int port) const;

  void Serve(HttpStream& client, HttpHead head);

 private:
  void ServeModelRequest(HttpStream& client, const std::string& provider_name, Provider& provider,
                         HttpHead head, std::unique_ptr<const ModelRequest> request);

  const gateway::v1::Plan& plan_;
  Providers& providers_;
  Books& books_;
  ProxyRoute* const route_;
  McpEndpoint* const tools_;
  // Apart, since the first is in the agent's settings and arguments.
  const std::string path_secret_;
  const std::string mcp_token_;
};

}  // namespace perch
