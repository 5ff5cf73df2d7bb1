// The tools of `perch mcp`, as plain data. The server derives their schemas from it and checks
// arguments against it, so a tool sees no JSON.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "supervisor/cli/calling_session.h"
#include "supervisor/client/client.h"

namespace perch {

// The most content that a caller can ask for in one result.
inline constexpr int64_t kMaxToolContentBytes = 16 << 10;

struct Parameter {
  enum class Type { kString, kInteger, kBoolean, kStrings };

  std::string name;
  Type type = Type::kString;
  std::string description;
  bool required = false;
  // Of an integer.
  int64_t min = 0;
  int64_t max = 0;
};

// Arguments that fit their parameters.
struct ToolArguments {
  using Value = std::variant<std::string, int64_t, bool, std::vector<std::string>>;

  template <typename T>
  std::optional<T> Find(const std::string& name) const {
    const auto value = values.find(name);
    if (value == values.end()) return std::nullopt;
    return std::get<T>(value->second);
  }
  std::string Text(const std::string& name) const { return Find<std::string>(name).value_or(""); }
  bool IsSet(const std::string& name) const { return Find<bool>(name).value_or(false); }
  int64_t Number(const std::string& name, int64_t otherwise) const {
    return Find<int64_t>(name).value_or(otherwise);
  }

  std::map<std::string, Value> values;
};

// What one call runs with, on a thread of its own.
struct ToolCall {
  template <typename Request>
  Request NewRequest() const {
    Request request;
    request.set_tenant(tenant);
    return request;
  }

  const ToolArguments& arguments;
  Client& client;
  const std::string& tenant;
  // Every tool asks it before it shows content.
  PurposeGuard& guard;
};

struct Tool {
  enum class Effect { kReads, kStartsWork, kStopsWork };

  std::string name;
  std::string description;
  std::vector<Parameter> parameters;
  Effect effect = Effect::kReads;
  // It only waits, so the end of input need not wait for it.
  bool waits = false;
  // Gives a small text. The server masks its credentials and removes its control codes, as an
  // error's.
  std::function<absl::StatusOr<std::string>(const ToolCall&)> run;
};

// New sessions get `environment`, and `parent` unless that is empty.
std::vector<Tool> SessionTools(const v1::Environment& environment, const std::string& parent);
std::vector<Tool> ArtifactTools();

}  // namespace perch
