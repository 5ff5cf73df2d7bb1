#include <algorithm>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "artifacts/projection/masked_text.h"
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

// Fails for an artifact that the caller may not read.
absl::StatusOr<v1::Artifact> LookUp(const ToolCall& call) {
  auto request = call.NewRequest<v1::GetArtifactRequest>();
  request.set_ref(call.arguments.Text("ref"));
  PERCH_ASSIGN_OR_RETURN(const auto response, call.client.Call(request));
  PERCH_RETURN_IF_ERROR(call.guard.Check(response.artifact().purposes()));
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

// Shows ranges of one artifact, each masked in the light of what surrounds it.
class RangeViewer {
 public:
  explicit RangeViewer(const ToolCall& call) : call_(call) {}

  // The ranges come in order.
  absl::StatusOr<std::string> Show(uint64_t offset, size_t length) {
    if (!around_ || offset + length + kMaskContextBytes / 4 > end_) {
      begin_ = offset - std::min<uint64_t>(offset, kMaskContextBytes);
      end_ = offset + length + kMaskContextBytes;
      auto request = call_.NewRequest<v1::ReadArtifactRequest>();
      request.set_ref(call_.arguments.Text("ref"));
      request.mutable_bytes()->set_offset(begin_);
      request.mutable_bytes()->set_length(end_ - begin_);
      std::string bytes;
      PERCH_RETURN_IF_ERROR(
          call_.client.Stream(request, [&](const v1::ReadArtifactResponse& piece) {
            bytes += piece.data();
            return true;
          }));
      around_.emplace(std::move(bytes));
    }
    return around_->Show(offset - begin_, offset - begin_ + length).text;
  }

 private:
  const ToolCall& call_;
  std::optional<MaskedText> around_;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
};

// The start of `data` that fits. It ends after a line, or else after a word, if it can.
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
  PERCH_ASSIGN_OR_RETURN(std::string text, RangeViewer(call).Show(start, page.size()));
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
  request.mutable_lines()->set_first(call.arguments.Number("from_line", 1));
  int64_t matches_left = call.arguments.Number("max_matches", kDefaultMatches);
  // One more tells whether there are more.
  request.set_max_matches(matches_left + 1);
  PERCH_ASSIGN_OR_RETURN(const v1::Artifact artifact, LookUp(call));

  // More than a page can hold, even of lines that are mostly control codes.
  constexpr size_t kEnoughBytes = 8 * kDefaultPageBytes;
  std::vector<v1::GrepLine> lines;
  size_t bytes = 0;
  PERCH_RETURN_IF_ERROR(call.client.Stream(request, [&](const v1::GrepArtifactResponse& batch) {
    for (const v1::GrepLine& line : batch.lines()) {
      lines.push_back(line);
      bytes += line.text().size() + 1;
      if (bytes > kEnoughBytes) return false;
    }
    return true;
  }));
  if (lines.empty()) {
    const std::string caveat = RenderSearchCaveat(artifact);
    return absl::StrCat("[No line matches", caveat.empty() ? "" : "; ", caveat, ".]\n");
  }

  GrepFormatter formatter(request);
  RangeViewer viewer(call);
  std::string text;
  bool binary = false;
  for (const v1::GrepLine& line : lines) {
    const bool hidden = IsBinary(artifact, line.text());
    std::string shown = "[binary]";
    if (!hidden) {
      PERCH_ASSIGN_OR_RETURN(shown, viewer.Show(line.offset(), line.text().size()));
    }
    // A carriage return is shown as a line break, and here each line has its number.
    std::ranges::replace(shown, '\n', ' ');
    shown = formatter.Format(line, shown);
    const bool full = (!text.empty() && std::ssize(text) + std::ssize(shown) > kDefaultPageBytes) ||
                      (bytes > kEnoughBytes && &line == &lines.back());
    if (full || (line.matched() && matches_left-- == 0)) {
      absl::StrAppend(&text, "[For more, call again with from_line=", line.number(), ".]\n");
      break;
    }
    text += shown;
    binary |= hidden;
  }
  return binary ? text + NameBinary(artifact) : text;
}

absl::StatusOr<std::string> Project(const ToolCall& call) {
  auto request = call.NewRequest<v1::ProjectArtifactRequest>();
  request.set_ref(call.arguments.Text("ref"));
  request.set_budget_bytes(call.arguments.Number("budget", kDefaultProjectionBytes));
  request.set_failed(call.arguments.IsSet("failed"));
  request.set_query(call.arguments.Text("query"));
  PERCH_RETURN_IF_ERROR(LookUp(call).status());
  PERCH_ASSIGN_OR_RETURN(auto response, call.client.Call(request));
  const std::vector<std::string> remarks = RemarksOn(response.projection(), request);
  const std::string note = absl::StrCat("[", absl::StrJoin(remarks, "; "), ".]\n");
  // The note is part of the budget, and may have half of it.
  if (remarks.empty() || note.size() > request.budget_bytes() / 2)
    return response.projection().text();
  if (note.size() + response.projection().text().size() > request.budget_bytes()) {
    request.set_budget_bytes(request.budget_bytes() - note.size());
    PERCH_ASSIGN_OR_RETURN(response, call.client.Call(request));
  }
  return note + response.projection().text();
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
       .description =
           "Return the lines that matter most in stored output of any size, such as the "
           "errors of a log. Every gap is marked with its range, which read_artifact fetches.",
       .parameters = {ref,
                      {"query", kString, "Words that you are looking for."},
                      {"failed", kBoolean, "The command that printed it failed."},
                      {"budget", kInteger, "The most bytes to show. Default: 4096.", false, 1,
                       kMaxToolContentBytes}},
       .run = Project},
  };
}

}  // namespace perch
