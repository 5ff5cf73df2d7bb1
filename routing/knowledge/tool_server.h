#pragma once

#include <atomic>
#include <string>

#include "routing/wire/json.h"

namespace perch {

// The tools that a gateway offers its session. Safe to call from any thread.
class ToolServer {
 public:
  virtual ~ToolServer() = default;

  // A JSON array, for tools/list.
  virtual std::string ListTools() const = 0;
  // The `result` or `error` member of the response. `arguments` is an object or missing.
  virtual std::string CallTool(const std::string& name, JsonSpan arguments,
                               const std::atomic<bool>& cancelled) = 0;
};

}  // namespace perch
