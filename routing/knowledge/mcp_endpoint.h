#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "routing/http/stream.h"
#include "routing/knowledge/tool_server.h"

namespace perch {

// An MCP server of tools alone, over Streamable HTTP. Its caller checks who is asking. Safe to call
// from any thread.
class McpEndpoint {
 public:
  // `tools` must outlive this.
  explicit McpEndpoint(ToolServer& tools) : tools_(tools) {}

  void Serve(HttpStream& client, const HttpHead& head);
  // Cancels every call that is under way.
  void CancelAll();

 private:
  // A client's session id, and its id for a request.
  using CallKey = std::pair<std::string, std::string>;

  // The `result` or `error` member of the response. Empty for a call that was cancelled.
  std::string Answer(const std::string& session, JsonSpan request);
  std::string Call(const CallKey& key, JsonSpan parameters);
  void Cancel(const CallKey& key);

  ToolServer& tools_;
  std::mutex mutex_;
  std::multimap<CallKey, std::atomic<bool>> cancelled_;
};

}  // namespace perch
