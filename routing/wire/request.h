#pragma once

#include <string>
#include <vector>

#include "routing/wire/json.h"
#include "routing/wire/model_api.h"

namespace perch {

// One piece of what a model is shown, whichever API carries it.
struct RequestBlock {
  enum class Kind {
    kTools,
    // The system prompt, where the API has a field for it.
    kSystem,
    // What a user, a developer or the system says in the conversation.
    kPrompt,
    kAssistant,
    kToolCall,
    kToolResult,
  };

  // Such as "tool result toolu_01 (Bash)".
  std::string Describe() const;
  // Equal for blocks that show the model the same. Cache markers do not count.
  uint64_t Fingerprint() const;
  // Its text, or else its JSON.
  std::string Readable() const;

  Kind kind;
  JsonSpan whole;
  // A text, a call's arguments or a result's output. Otherwise `whole`.
  JsonSpan content;
  // Of a call or a result.
  absl::string_view call_id;
  absl::string_view tool;
  // Of a result: the arguments of its call, if the request has that.
  JsonSpan arguments;
};

// The body of a request for a model's reply. Safe to read from any thread.
class ModelRequest {
 public:
  ModelRequest(ModelApi api, std::string body);

  ModelApi api() const { return api_; }
  const JsonDocument& document() const { return document_; }
  const std::string& body() const { return document_.text(); }
  std::string model() const { return document_.root()["model"].Text(); }
  // It is JSON with a conversation in it. Otherwise it has no blocks.
  bool understood() const { return understood_; }
  // In the order in which a provider's cache sees them.
  const std::vector<RequestBlock>& blocks() const { return blocks_; }
  // Its other top-level fields, such as the model. Those about streaming are left out.
  std::vector<JsonSpan> Settings() const;

 private:
  void Add(RequestBlock::Kind kind, JsonSpan whole, JsonSpan content = {});
  void AddCall(JsonSpan whole, JsonSpan id, JsonSpan name, JsonSpan arguments);
  void AddResult(JsonSpan whole, JsonSpan id, JsonSpan output);
  void AddParts(RequestBlock::Kind kind, JsonSpan content);
  void AddEntry(JsonSpan entry);
  void NameResults();

  ModelApi api_;
  JsonDocument document_;
  bool understood_ = false;
  std::vector<RequestBlock> blocks_;
};

}  // namespace perch
