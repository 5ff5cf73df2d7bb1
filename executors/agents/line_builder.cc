#include "executors/agents/line_builder.h"

#include <algorithm>
#include <climits>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "executors/agents/usage.h"
#include "policy/limits.h"

namespace perch {
namespace {

std::string Clip(absl::string_view text, size_t max_bytes) {
  // Replacement characters are longer than the bytes they stand for, hence the second cut.
  return std::string(Utf8Head(ToValidUtf8(Utf8Head(text, max_bytes)), max_bytes));
}

std::string EventText(absl::string_view text, v1::Event& event,
                      size_t max_bytes = kMaxEventTextBytes) {
  if (text.size() > max_bytes) event.set_truncated(true);
  return Clip(text, max_bytes);
}

bool ContainsAny(absl::string_view text, std::initializer_list<absl::string_view> phrases) {
  return std::any_of(phrases.begin(), phrases.end(),
                     [text](absl::string_view phrase) { return absl::StrContains(text, phrase); });
}

}  // namespace

std::string ToName(absl::string_view text) { return Clip(text, kMaxNameBytes); }

std::string ContentText(JsonValue content) {
  std::string text(content.Text());
  for (const JsonValue block : content.Items()) {
    const absl::string_view part = block["text"].Text();
    if (!part.empty()) absl::StrAppend(&text, text.empty() ? "" : "\n", part);
  }
  return text;
}

v1::ExitReason ClassifyFault(std::optional<int32_t> http_status, absl::string_view message,
                             v1::ExitReason otherwise) {
  const int32_t status = http_status.value_or(0);
  if (status == 401 || status == 403) return v1::EXIT_REASON_NO_AUTHENTICATION;
  if (status == 402 || status == 429) return v1::EXIT_REASON_RATE_LIMITED;
  if (status >= 500) return v1::EXIT_REASON_PROVIDER_ERROR;
  // Providers also refuse a key or a spent quota with 400, or in the middle of a reply.
  const std::string words = absl::AsciiStrToLower(message.substr(0, kMaxEventTextBytes));
  if (ContainsAny(words, {"rate limit", "rate_limit", "usage limit", "quota", "credit balance"})) {
    return v1::EXIT_REASON_RATE_LIMITED;
  }
  if (ContainsAny(words, {"not logged in", "run /login", "sign in again", "invalid api key",
                          "api key not valid", "api key is missing", "failed to authenticate",
                          "missing environment variable"})) {
    return v1::EXIT_REASON_NO_AUTHENTICATION;
  }
  return status > 0 ? v1::EXIT_REASON_PROVIDER_ERROR : otherwise;
}

void LineBuilder::SetFinalMessage(absl::string_view text) {
  line_.final_message = Clip(text, kMaxFinalMessageBytes);
}

void LineBuilder::Progress() {
  Open();
  line_.progressed = true;
}

void LineBuilder::Complete() {
  line_.turn = ParsedLine::Turn::kCompleted;
  line_.progressed = true;
}

void LineBuilder::Fail(v1::ExitReason reason, absl::string_view message) {
  AddError(reason, message);
  line_.turn = ParsedLine::Turn::kFailed;
  line_.failure = line_.events.back().error();
}

void LineBuilder::Interrupt() {
  Fail(v1::EXIT_REASON_INCOMPLETE_STREAM, "the agent was interrupted");
  line_.interrupted = true;
}

void LineBuilder::CutShort() {
  Open();
  AddError(v1::EXIT_REASON_INCOMPLETE_STREAM, "the provider's reply ended early");
  line_.reply_cut_short = true;
}

void LineBuilder::AddMessage(absl::string_view text) {
  if (absl::StripAsciiWhitespace(text).empty()) return;
  v1::Event& event = line_.events.emplace_back();
  event.mutable_message()->set_text(EventText(text, event));
  SetFinalMessage(text);
}

void LineBuilder::AddToolCall(absl::string_view id, absl::string_view tool, JsonValue input,
                              absl::string_view command) {
  v1::Event& event = line_.events.emplace_back();
  v1::ToolCall& call = *event.mutable_tool_call();
  call.set_id(EventText(id, event, kMaxNameBytes));
  call.set_tool(EventText(tool, event, kMaxNameBytes));
  call.set_input_json(input.IsSet() ? EventText(input.Serialize(), event) : "{}");
  call.set_command(EventText(command, event));
}

void LineBuilder::AddToolResult(absl::string_view id, absl::string_view output, bool failed,
                                std::optional<int32_t> exit_code) {
  v1::Event& event = line_.events.emplace_back();
  v1::ToolResult& result = *event.mutable_tool_result();
  result.set_id(EventText(id, event, kMaxNameBytes));
  result.set_output(EventText(output, event));
  result.set_failed(failed || exit_code.value_or(0) != 0);
  if (exit_code.has_value()) result.set_exit_code(*exit_code);
}

void LineBuilder::AddFileChange(absl::string_view path, v1::FileChangeKind kind) {
  if (path.empty()) return;
  v1::Event& event = line_.events.emplace_back();
  event.mutable_file_change()->set_path(EventText(path, event, PATH_MAX));
  event.mutable_file_change()->set_kind(kind);
}

void LineBuilder::AddDeniedTool(absl::string_view tool) {
  if (!tool.empty()) line_.denied_tools.push_back(ToName(tool));
}

void LineBuilder::AddError(v1::ExitReason reason, absl::string_view message) {
  if (message.empty()) message = "the agent reported an error without a message";
  v1::Event& event = line_.events.emplace_back();
  event.mutable_error()->set_message(EventText(message, event));
  event.mutable_error()->set_reason(reason);
}

void LineBuilder::AddUsage(const Tokens& tokens, bool cumulative, absl::string_view model) {
  if ((tokens.input | tokens.cache_read | tokens.cache_write | tokens.output) == 0) return;
  v1::Usage usage;
  usage.set_input_tokens(tokens.input);
  usage.set_cache_read_tokens(tokens.cache_read);
  usage.set_cache_write_tokens(tokens.cache_write);
  usage.set_output_tokens(tokens.output);
  if (line_.events.empty() || !line_.events.back().has_usage()) line_.events.emplace_back();
  v1::UsageReport& report = *line_.events.back().mutable_usage();
  report.set_cumulative(cumulative);
  AddReportedUsage(usage, *report.mutable_usage());
  if (!model.empty()) AddReportedUsage(usage, line_.usage_by_model[ToName(model)]);
}

}  // namespace perch
