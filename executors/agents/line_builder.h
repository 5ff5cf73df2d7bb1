// What the three parsers share. Every string that passes through here ends up as valid UTF-8 of
// bounded length.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "executors/agents/event_stream.h"
#include "executors/agents/json_line.h"

namespace perch {

// An id, or the name of a tool or a model.
std::string ToName(absl::string_view text);

// A string as it is, or the text of a list of content blocks.
std::string ContentText(JsonValue content);

// Why a request to the provider failed, from the HTTP status if there is one and from the agent's
// words. `otherwise` if neither tells.
v1::ExitReason ClassifyFault(std::optional<int32_t> http_status, absl::string_view message,
                             v1::ExitReason otherwise);

// The four disjoint buckets.
struct Tokens {
  uint64_t input = 0;
  uint64_t cache_read = 0;
  uint64_t cache_write = 0;
  uint64_t output = 0;
};

// Fills in a ParsedLine.
class LineBuilder {
 public:
  explicit LineBuilder(ParsedLine& line) : line_(line) {}

  void SetConversation(absl::string_view id) { line_.conversation_id = ToName(id); }
  void SetModel(absl::string_view model) { line_.model = ToName(model); }
  void SetFinalMessage(absl::string_view text);

  // The agent is at work, which does not yet show that the provider answers.
  void Open() { line_.turn = ParsedLine::Turn::kOpen; }
  // The agent is at work and getting somewhere.
  void Progress();
  void Complete();
  void Fail(v1::ExitReason reason, absl::string_view message);
  void Interrupt();
  void CutShort();

  // Also the final message, unless another follows.
  void AddMessage(absl::string_view text);
  void AddToolCall(absl::string_view id, absl::string_view tool, JsonValue input,
                   absl::string_view command = "");
  void AddToolResult(absl::string_view id, absl::string_view output, bool failed,
                     std::optional<int32_t> exit_code = std::nullopt);
  void AddFileChange(absl::string_view path, v1::FileChangeKind kind);
  void AddDeniedTool(absl::string_view tool);
  // A fault that the agent may get over.
  void AddError(v1::ExitReason reason, absl::string_view message);
  // Calls for several models make one event. All zeros are no measurement, and add nothing.
  void AddUsage(const Tokens& tokens, bool cumulative, absl::string_view model = "");

 private:
  ParsedLine& line_;
};

}  // namespace perch
