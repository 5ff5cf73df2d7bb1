#pragma once

#include "routing/knowledge/tool_server.h"
#include "routing/paths/proxy_process.h"

namespace perch {

// Offers the proxy's retrieval tool, and no other.
class RetrievalTools final : public ToolServer {
 public:
  explicit RetrievalTools(ProxyProcess& proxy)
      : proxy_(proxy), tool_(proxy.kind().retrieval_tool()) {}

  std::string ListTools() const override;
  std::string CallTool(const std::string& name, JsonSpan arguments,
                       const std::atomic<bool>& cancelled) override;

 private:
  ProxyProcess& proxy_;
  const RetrievalTool tool_;
};

}  // namespace perch
