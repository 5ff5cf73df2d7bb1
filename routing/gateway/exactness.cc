#include "routing/gateway/exactness.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/steady_time.h"

namespace perch {
namespace {

using Kind = RequestBlock::Kind;

// How long a request waits for OpenCode's event, which usually comes first.
constexpr absl::Duration kOutcomeWait = absl::Seconds(1);
// No proxy shortens less, so such a result is not worth a wait.
constexpr size_t kSmallResultBytes = 400;
// Clients report a command's status in the first few lines of its result.
constexpr size_t kHeaderBytes = 256;
constexpr size_t kMaxNameBytes = 128;

template <typename Predicate>
bool AnyValue(JsonSpan root, Predicate predicate) {
  for (const JsonSpan value : root.all()) {
    if (predicate(value)) return true;
  }
  return false;
}

// A proxy needs these to make sense of a block, and they are not its content.
bool IsStructure(JsonSpan value) {
  constexpr std::array<absl::string_view, 14> kKeys = {
      "call_id", "detail", "format",       "id",        "media_type",  "name", "role",
      "scope",   "status", "tool_call_id", "tool_name", "tool_use_id", "ttl",  "type"};
  return value.word().size() <= kMaxNameBytes &&
         std::ranges::find(kKeys, value.key()) != kKeys.end();
}

bool IsBinary(JsonSpan value) {
  if (!value.is_string()) return false;
  const bool is_other_media = value.key() == "type" && !absl::EndsWith(value.word(), "text");
  // A script of Codex's prints JSON, in which NUL is escaped once more.
  const bool quotes_nul =
      absl::StartsWith(value.word(), "{") && absl::StrContains(value.word(), R"(\\u0000)");
  return is_other_media || quotes_nul || value.LooksBinary();
}

// What a result says of the commands behind it.
struct ExitCodes {
  void Add(absl::string_view digits) {
    if (digits.empty() || (!absl::ascii_isdigit(digits[0]) && digits[0] != '-')) return;
    (digits[0] == '0' ? zero : other) = true;
  }

  bool zero = false;
  bool other = false;
};

void ReadExitCodes(JsonSpan value, ExitCodes& codes) {
  if (value.key() == "exit_code") return codes.Add(value.raw());
  const absl::string_view text = value.word();
  if (text.empty()) return;
  for (absl::string_view line : absl::StrSplit(text.substr(0, kHeaderBytes), "\\n")) {
    if (line == "Output:") break;
    codes.other |= line == "Script failed";
    for (const char* lead : {"Process exited with code ", "Exit code: ", "Exit code "}) {
      if (absl::ConsumePrefix(&line, lead)) codes.Add(line);
    }
  }
  // Codex's scripts print a command's whole result as JSON.
  if (text[0] != '{' && text[0] != '[') return;
  constexpr absl::string_view kField = R"(\"exit_code\":)";
  for (size_t at = text.find(kField); at != text.npos; at = text.find(kField, at + 1)) {
    codes.Add(absl::StripLeadingAsciiWhitespace(text.substr(at + kField.size())));
  }
}

// Codex marks no failure of a tool itself, and a script can print a command's output without its
// exit code. So each text that a script printed must show its own.
bool ShowsSuccess(JsonSpan output) {
  bool shows_any = false;
  for (const JsonSpan value : output.all()) {
    const bool is_text = value.is_string() && (value.key() == "text" || value.key() == "output");
    if (!is_text || (absl::StartsWith(value.word(), "Script completed") &&
                     value.word().size() < kHeaderBytes)) {
      continue;
    }
    ExitCodes codes;
    ReadExitCodes(value, codes);
    if (codes.other || !codes.zero) return false;
    shows_any = true;
  }
  return shows_any;
}

}  // namespace

Exactness::Exactness(std::optional<Agent> agent, std::vector<std::string> exact_tools,
                     ToolOutcomes* outcomes)
    : agent_(agent), exact_tools_(std::move(exact_tools)), outcomes_(outcomes) {
  // What the model has asked to get back must not be taken away again.
  exact_tools_.insert(exact_tools_.end(), {"*caveman_retrieve", "*headroom_retrieve"});
}

std::vector<JsonSpan> Exactness::ExactStrings(const ModelRequest& request) const {
  const absl::Time deadline = SteadyNow() + kOutcomeWait;
  std::vector<JsonSpan> strings;
  for (const RequestBlock& block : request.blocks()) {
    if (!IsExact(block, deadline)) continue;
    for (const JsonSpan value : block.content.all()) {
      if (!value.word().empty() && !IsStructure(value)) strings.push_back(value);
    }
  }
  return strings;
}

bool Exactness::IsExact(const RequestBlock& block, absl::Time deadline) const {
  // The task is one of the prompts, and a chat's earlier tasks are others.
  if (block.kind == Kind::kPrompt) return true;
  // The results of tools that the provider runs itself are in the assistant's turns.
  if (block.kind == Kind::kAssistant && absl::EndsWith(block.whole["type"].word(), "_result"))
    return true;
  if (block.kind != Kind::kToolResult) return block.tool == "image_generation_call";
  return IsOfExactTool(block) || AnyValue(block.content, IsBinary) ||
         MayHaveFailed(block, deadline);
}

bool Exactness::IsOfExactTool(const RequestBlock& result) const {
  std::vector<std::string> names = {std::string(result.tool)};
  // Codex reaches its tools from a script, as `tools.NAME(...)`.
  if (result.tool == "exec") {
    for (const absl::string_view rest : absl::StrSplit(result.arguments.word(), "tools.")) {
      const auto is_in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
      names.emplace_back(rest.begin(), std::ranges::find_if_not(rest, is_in_name));
    }
  }
  return std::ranges::any_of(names, [this](const std::string& name) {
    return std::ranges::any_of(exact_tools_, [&name](const std::string& pattern) {
      return fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
    });
  });
}

bool Exactness::MayHaveFailed(const RequestBlock& result, absl::Time deadline) const {
  const absl::string_view status = result.whole["status"].word();
  if (result.whole["is_error"].is_true() || status == "failed" || status == "incomplete")
    return true;
  if (agent_ == Agent::kClaude) return false;
  if (agent_ == Agent::kOpenCode) {
    const bool is_small = result.content.raw().size() < kSmallResultBytes;
    return !outcomes_->Succeeded(result, is_small ? absl::InfinitePast() : deadline);
  }
  if (agent_ == Agent::kCodex) return !ShowsSuccess(result.content);
  ExitCodes codes;
  for (const JsonSpan value : result.content.all()) ReadExitCodes(value, codes);
  return codes.other || absl::StartsWithIgnoreCase(result.content.word(), "error");
}

}  // namespace perch
