#include "supervisor/cli/render_event.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "executors/agents/json_line.h"

namespace perch {
namespace {

constexpr size_t kBriefBytes = 120;
constexpr size_t kTagWidth = 7;

// An event as a tag and the bytes that go with it.
struct EventText {
  std::string tag;
  Colour colour = Colour::kDim;
  std::string body;
};

// What a call is about, such as a file or a query. Empty if its arguments do not say.
std::string SubjectOf(JsonValue input) {
  std::vector<absl::string_view> parts;
  for (const char* name : {"pattern", "query", "url", "file_path", "filePath", "path"}) {
    parts.push_back(input[name].Text());
  }
  for (const JsonValue change : input["changes"].Items()) parts.push_back(change["path"].Text());
  std::erase(parts, "");
  return absl::StrJoin(parts, " ");
}

std::string InputOf(const v1::ToolCall& call, bool brief) {
  if (!call.command().empty()) return call.command();
  const JsonLine input(call.input_json());
  const std::string subject = SubjectOf(input.root());
  // For its own tools, Codex gives its record of the call in place of arguments.
  const bool is_record = !call.id().empty() && input.root()["id"].Text() == call.id();
  return is_record || (brief && !subject.empty()) ? subject : call.input_json();
}

std::string FailureOf(const v1::ToolResult& result) {
  if (!Paragraph(result.output()).empty()) return result.output();
  if (result.exit_code() > 0) return absl::StrCat("exit code ", result.exit_code());
  return "the call was denied, or could not run";
}

EventText TextOf(const v1::Event& event, bool brief) {
  switch (event.kind_case()) {
    case v1::Event::kMessage:
      return {"agent", Colour::kCyan, event.message().text()};
    case v1::Event::kToolCall: {
      const v1::ToolCall& call = event.tool_call();
      return {"tool", Colour::kYellow, absl::StrCat(call.tool(), " ", InputOf(call, brief))};
    }
    case v1::Event::kToolResult: {
      const v1::ToolResult& result = event.tool_result();
      if (result.failed()) return {"failed", Colour::kRed, FailureOf(result)};
      return {"done", Colour::kDim, result.output()};
    }
    case v1::Event::kFileChange:
      return {"file", Colour::kGreen, RenderFileChange(event.file_change())};
    case v1::Event::kUsage:
      return {"usage", Colour::kDim,
              RenderUsage(event.usage().usage()) + (event.usage().cumulative() ? " so far" : "")};
    case v1::Event::kError:
      return {"error", Colour::kRed, event.error().message()};
    default:
      return {};
  }
}

std::string Tagged(const EventText& text, absl::string_view safe_body, Style style) {
  if (text.tag.empty()) return "";
  const std::string padding(safe_body.empty() ? 0 : kTagWidth - text.tag.size(), ' ');
  return absl::StrCat(style.Paint(text.colour, text.tag), padding, safe_body);
}

}  // namespace

std::string RenderEventBriefly(const v1::Event& event, Style style) {
  const EventText text = TextOf(event, /*brief=*/true);
  return Tagged(text, OneLine(text.body, kBriefBytes), style);
}

std::string RenderEvent(const v1::Event& event, Style style) {
  const EventText text = TextOf(event, /*brief=*/false);
  // Indented, so that an agent's text cannot pass for an event of its own.
  const std::string next_line = "\n" + std::string(kTagWidth, ' ');
  std::string body = absl::StrReplaceAll(Paragraph(text.body), {{"\n", next_line}});
  if (event.truncated()) body += " [cut; --raw has every byte]";
  return Tagged(text, body, style);
}

std::string RenderUsage(const v1::Usage& usage) {
  if (usage.basis() == v1::USAGE_BASIS_UNSPECIFIED) return "unknown";
  return absl::StrCat(usage.input_tokens(), " input, ", usage.cache_read_tokens(), " cache read, ",
                      usage.cache_write_tokens(), " cache write, ", usage.output_tokens(),
                      " output tokens (", EnumWords(usage.basis()), ")");
}

std::string RenderFileChange(const v1::FileChange& change) {
  if (change.kind() == v1::FILE_CHANGE_KIND_UNSPECIFIED) return change.path();
  return absl::StrCat(change.path(), " (", EnumWords(change.kind()), ")");
}

bool ErrorEchoes::IsEcho(const v1::Event& event) {
  // An agent's stderr may come between the two.
  if (event.has_output() || event.kind_case() == v1::Event::KIND_NOT_SET) return false;
  const std::string previous = std::exchange(last_error_, event.error().message());
  return event.has_error() && previous == last_error_;
}

}  // namespace perch
