#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/credentials.h"
#include "base/text.h"
#include "policy/limits.h"
#include "supervisor/cli/mcp/tools.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

using enum Parameter::Type;

constexpr int64_t kDefaultPageBytes = 8 << 10;
constexpr int64_t kMinPageBytes = 256;
constexpr int64_t kDefaultMatches = 30;
constexpr int64_t kMaxMatches = 500;
constexpr int64_t kMaxContextLines = 20;

absl::StatusOr<v1::Artifact> LookUp(const ToolCall& call) {
  auto request = call.NewRequest<v1::GetArtifactRequest>();
  request.set_ref(call.arguments.Text("ref"));
  PERCH_ASSIGN_OR_RETURN(const auto response, call.client.Call(request));
  return response.artifact();
}

// Whether `part` of `artifact` is no use as text. A log with a few invalid bytes is.
bool IsBinary(const v1::Artifact& artifact, absl::string_view part) {
  return absl::StrContains(part, '\0') ||
         (!absl::StartsWith(artifact.media_type(), "text/") && !IsValidUtf8(part));
}

std::string NameBinary(const v1::Artifact& artifact) {
  return absl::StrCat("[Binary content is not shown: ", RenderRef(artifact.content()), ", ",
                      artifact.media_type(), ". To get it, run `perch cat ",
                      artifact.content().ref(), " > FILE`.]\n");
}

// The start of `data` that fits. It ends after a line, or else after a word, if it can: a
// credential that is split between two pages would be masked in neither.
absl::string_view FirstPage(absl::string_view data, size_t max_bytes) {
  if (data.size() <= max_bytes) return data;
  const absl::string_view page = Utf8Head(data, max_bytes);
  for (const char* separators : {"\n", ",;", " \t"}) {
    const size_t end = page.find_last_of(separators);
    if (end != absl::string_view::npos) return page.substr(0, end + 1);
  }
  return page.empty() ? data.substr(0, max_bytes) : page;
}

absl::StatusOr<std::string> Read(const ToolCall& call) {
  auto request = call.NewRequest<v1::ReadArtifactRequest>();
  request.set_ref(call.arguments.Text("ref"));
  PERCH_RETURN_IF_ERROR(SetRange(call.arguments.Find<std::string>("bytes"),
                                 call.arguments.Find<std::string>("lines"), request));
  const size_t max_bytes = call.arguments.Number("max_bytes", kDefaultPageBytes);
  PERCH_ASSIGN_OR_RETURN(const v1::Artifact artifact, LookUp(call));
  std::string data;
  uint64_t start = 0;
  uint64_t end = 0;
  PERCH_RETURN_IF_ERROR(call.client.Stream(request, [&](const v1::ReadArtifactResponse& piece) {
    if (data.empty()) start = piece.offset();
    end = piece.end_offset();
    data += piece.data();
    return data.size() <= max_bytes;
  }));
  const absl::string_view page = FirstPage(data, max_bytes);
  if (IsBinary(artifact, page)) return NameBinary(artifact);
  if (page.empty()) return "[Empty.]\n";
  std::string text = StripControlCodes(page);
  if (const uint64_t next = start + page.size(); next < end) {
    absl::StrAppend(&text, absl::EndsWith(text, "\n") ? "" : "\n", "[The artifact has ",
                    Counted(artifact.lines(), "line"), ". For the rest, call again with bytes=\"",
                    next, "-", end - 1, "\".]\n");
  }
  return text;
}

absl::StatusOr<std::string> Grep(const ToolCall& call) {
  auto request = call.NewRequest<v1::GrepArtifactRequest>();
  request.set_ref(call.arguments.Text("ref"));
  request.set_pattern(call.arguments.Text("pattern"));
  request.set_ignore_case(call.arguments.IsSet("ignore_case"));
  request.set_literal(call.arguments.IsSet("literal"));
  request.set_before(call.arguments.Number("context", 0));
  request.set_after(request.before());
  const uint64_t from_line = call.arguments.Number("from_line", 1);
  int64_t matches_left = call.arguments.Number("max_matches", kDefaultMatches);
  PERCH_ASSIGN_OR_RETURN(const v1::Artifact artifact, LookUp(call));

  GrepFormatter formatter(request);
  std::string text;
  bool binary = false;
  PERCH_RETURN_IF_ERROR(call.client.Stream(request, [&](const v1::GrepArtifactResponse& batch) {
    for (const v1::GrepLine& line : batch.lines()) {
      if (line.number() < from_line) continue;
      const bool hidden = IsBinary(artifact, line.text());
      const std::string shown = formatter.Format(
          line, hidden ? "[binary]" : MaskCredentials(StripControlCodes(line.text())));
      const bool full = !text.empty() && std::ssize(text) + std::ssize(shown) > kDefaultPageBytes;
      if (full || (line.matched() && matches_left-- == 0)) {
        absl::StrAppend(&text, "[For more, call again with from_line=", line.number(), ".]\n");
        return false;
      }
      text += shown;
      binary |= hidden;
    }
    return true;
  }));
  if (binary) text += NameBinary(artifact);
  return text.empty() ? "[No line matches.]\n" : text;
}

absl::StatusOr<std::string> Project(const ToolCall& call) {
  auto request = call.NewRequest<v1::ProjectArtifactRequest>();
  request.set_ref(call.arguments.Text("ref"));
  request.set_budget_bytes(call.arguments.Number("budget", kDefaultProjectionBytes));
  request.set_failed(call.arguments.IsSet("failed"));
  request.set_query(call.arguments.Text("query"));
  PERCH_ASSIGN_OR_RETURN(const auto response, call.client.Call(request));
  const v1::Projection& projection = response.projection();
  const bool line_is_open = !projection.text().empty() && projection.text().back() != '\n';
  return absl::StrCat(
      projection.text(), line_is_open ? "\n" : "", "[", RenderProjectionNote(response), ".",
      projection.truncated() ? " read_artifact fetches what is left out." : "", "]\n");
}

}  // namespace

std::vector<Tool> ArtifactTools() {
  const Parameter ref = {"ref", kString, "As a session's result or `perch put` gives it.", true};
  return {
      {.name = "read_artifact",
       .description = "Read stored text, a page at a time: from the start, or by lines or bytes.",
       .parameters = {ref,
                      {"lines", kString, "A-B, A- or A. Counted from 1, both ends included."},
                      {"bytes", kString, "A-B or A-. Counted from 0, both ends included."},
                      {"max_bytes", kInteger, "The size of a page. Default: 8192.", false,
                       kMinPageBytes, kMaxToolContentBytes}},
       .run = Read},
      {.name = "grep_artifact",
       .description = "Search stored text, and return the matching lines with their numbers.",
       .parameters = {ref,
                      {"pattern", kString, "A regular expression in RE2's syntax.", true},
                      {"ignore_case", kBoolean, "Ignore case."},
                      {"literal", kBoolean, "The pattern is plain text."},
                      {"context", kInteger, "Lines to show on each side of a match.", false, 0,
                       kMaxContextLines},
                      {"max_matches", kInteger, "Default: 30.", false, 1, kMaxMatches},
                      {"from_line", kInteger, "Leave out the lines before this one.", false, 1,
                       std::numeric_limits<uint32_t>::max()}},
       .run = Grep},
      {.name = "project_artifact",
       .description = "Return the lines that matter most in stored output of any size, such as the "
                      "errors of a log. Every gap is marked with its range.",
       .parameters = {ref,
                      {"query", kString, "Words that you are looking for."},
                      {"failed", kBoolean, "The command that printed it failed."},
                      {"budget", kInteger, "The most bytes to show. Default: 4096.", false, 1,
                       kMaxToolContentBytes}},
       .run = Project},
  };
}

}  // namespace perch
