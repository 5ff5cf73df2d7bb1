#include "routing/wire/request.h"

#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace perch {
namespace {

using Kind = RequestBlock::Kind;

constexpr absl::string_view kCacheMarker = "cache_control";

JsonSpan FirstOf(std::initializer_list<JsonSpan> candidates) {
  for (const JsonSpan candidate : candidates) {
    if (candidate) return candidate;
  }
  return {};
}

// A list of one text says what the text alone does.
JsonSpan Unwrapped(JsonSpan content) {
  if (!content.is_array()) return content;
  JsonSpan text;
  for (const JsonSpan part : content.children()) {
    if (text || !part["text"].is_string()) return content;
    text = part["text"];
  }
  return FirstOf({text, content});
}

}  // namespace

std::string RequestBlock::Describe() const {
  constexpr std::array kNames = {"tools",     "system prompt", "prompt",
                                 "assistant", "tool call",     "tool result"};
  std::string text = kNames[static_cast<int>(kind)];
  if (!call_id.empty()) absl::StrAppend(&text, " ", OneLine(call_id, 80));
  if (!tool.empty()) absl::StrAppend(&text, " (", OneLine(tool, 80), ")");
  return text;
}

uint64_t RequestBlock::Fingerprint() const {
  const uint64_t flags = 2 * static_cast<int>(kind) + (whole["is_error"].is_true() ? 1 : 0);
  uint64_t identity = MixFingerprint(flags, FingerprintOf(call_id));
  if (kind == Kind::kToolCall) identity = MixFingerprint(identity, FingerprintOf(tool));
  return MixFingerprint(identity, Unwrapped(content).Fingerprint(kCacheMarker));
}

std::string RequestBlock::Readable() const {
  if (content.is_string()) return content.Text();
  if (!content.is_array()) return std::string(content.raw());
  std::vector<std::string> parts;
  for (const JsonSpan part : content.children()) {
    parts.push_back(part["text"].is_string() ? part["text"].Text() : std::string(part.raw()));
  }
  return absl::StrJoin(parts, "\n");
}

ModelRequest::ModelRequest(ModelApi api, std::string body) : api_(api), document_(std::move(body)) {
  const JsonSpan root = document_.root();
  const JsonSpan conversation = root[api == ModelApi::kResponses ? "input" : "messages"];
  understood_ = conversation.is_array() || conversation.is_string();
  if (!understood_) return;
  if (root["tools"]) Add(Kind::kTools, root["tools"]);
  AddParts(Kind::kSystem, FirstOf({root["system"], root["instructions"]}));
  if (conversation.is_string()) Add(Kind::kPrompt, conversation);
  for (const JsonSpan entry : conversation.children()) AddEntry(entry);
  NameResults();
}

std::vector<JsonSpan> ModelRequest::Settings() const {
  constexpr std::array<absl::string_view, 7> kOthers = {
      "input", "instructions", "messages", "stream", "stream_options", "system", "tools"};
  std::vector<JsonSpan> settings;
  for (const JsonSpan field : document_.root().children()) {
    if (std::ranges::find(kOthers, field.key()) == kOthers.end()) settings.push_back(field);
  }
  return settings;
}

void ModelRequest::Add(Kind kind, JsonSpan whole, JsonSpan content) {
  blocks_.push_back({.kind = kind, .whole = whole, .content = FirstOf({content, whole})});
}

void ModelRequest::AddCall(JsonSpan whole, JsonSpan id, JsonSpan name, JsonSpan arguments) {
  Add(Kind::kToolCall, whole, arguments);
  blocks_.back().call_id = id.word();
  blocks_.back().tool = name.word();
}

void ModelRequest::AddResult(JsonSpan whole, JsonSpan id, JsonSpan output) {
  Add(Kind::kToolResult, whole, output);
  blocks_.back().call_id = id.word();
}

void ModelRequest::AddParts(Kind kind, JsonSpan content) {
  if (content && !content.is_array()) return Add(kind, content);
  for (const JsonSpan part : content.children()) {
    const absl::string_view type = part["type"].word();
    if (type == "tool_use") {
      AddCall(part, part["id"], part["name"], part["input"]);
    } else if (type == "tool_result") {
      AddResult(part, part["tool_use_id"], part["content"]);
    } else if (kind != Kind::kSystem ||
               // Claude Code's note to the provider, which differs every time and is not cached.
               !absl::StartsWith(part["text"].word(), "x-anthropic-billing-header:")) {
      Add(kind, part, part["text"]);
    }
  }
}

void ModelRequest::AddEntry(JsonSpan entry) {
  const absl::string_view type = entry["type"].word();
  const absl::string_view role = entry["role"].word();
  if (absl::EndsWith(type, "_output")) {
    AddResult(entry, FirstOf({entry["call_id"], entry["id"]}), entry["output"]);
  } else if (absl::EndsWith(type, "_call")) {
    AddCall(entry, FirstOf({entry["call_id"], entry["id"]}),
            FirstOf({entry["name"], entry["type"]}),
            FirstOf({entry["arguments"], entry["input"], entry["action"]}));
  } else if (entry["tools"] && !entry["content"]) {
    Add(Kind::kTools, entry, entry["tools"]);
  } else if (role == "tool" || role == "function") {
    AddResult(entry, FirstOf({entry["tool_call_id"], entry["name"]}), entry["content"]);
  } else if (role.empty()) {
    // What perch does not know is kept from the proxy, as a prompt is.
    Add(type == "reasoning" ? Kind::kAssistant : Kind::kPrompt, entry);
  } else {
    AddParts(role == "assistant" ? Kind::kAssistant : Kind::kPrompt, entry["content"]);
    for (const JsonSpan call : entry["tool_calls"].children()) {
      const JsonSpan tool = FirstOf({call["function"], call["custom"]});
      AddCall(call, call["id"], tool["name"], FirstOf({tool["arguments"], tool["input"]}));
    }
  }
}

void ModelRequest::NameResults() {
  absl::flat_hash_map<absl::string_view, const RequestBlock*> calls;
  for (RequestBlock& block : blocks_) {
    if (block.kind == Kind::kToolCall) calls[block.call_id] = &block;
    if (block.kind != Kind::kToolResult) continue;
    if (const auto call = calls.find(block.call_id); call != calls.end()) {
      block.tool = call->second->tool;
      block.arguments = call->second->content;
    }
  }
}

}  // namespace perch
