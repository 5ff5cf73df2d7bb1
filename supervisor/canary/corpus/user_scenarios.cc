#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/text.h"
#include "policy/config_table.h"
#include "supervisor/canary/corpus/scenario.h"

namespace perch {
namespace {

constexpr size_t kMaxScenarios = 1000;
constexpr size_t kMaxFileMebibytes = 64;
constexpr size_t kMaxTotalMebibytes = 256;
constexpr size_t kMaxNameBytes = 64;

// Such a name is safe in a file's name, a key and a report.
bool IsPlainName(const std::string& name) {
  return !name.empty() && name.size() <= kMaxNameBytes && absl::ascii_isalnum(name[0]) &&
         std::ranges::all_of(name,
                             [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; });
}

absl::StatusOr<std::string> ReadWithinLimit(const std::string& path) {
  absl::StatusOr<std::string> content = ReadFile(path, kMaxFileMebibytes << 20);
  if (content.ok()) return content;
  return absl::InvalidArgumentError(
      absl::IsOutOfRange(content.status())
          ? absl::StrCat(path, " is over the limit of ", kMaxFileMebibytes, " MiB")
          : std::string(content.status().message()));
}

absl::StatusOr<std::string> ReadOutputFile(const std::filesystem::path& path) {
  // A pipe would wait for a writer.
  if (std::error_code error; std::filesystem::is_other(path, error)) {
    return absl::InvalidArgumentError(absl::StrCat(path.string(), " is not a regular file"));
  }
  return ReadWithinLimit(path);
}

std::string WithLineFeeds(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}});
}

// A fact matches whatever line ends it was written with. One that crosses a CRLF is kept as its
// lines, since only they can be verbatim in both the output and a projection.
void AddFacts(ConfigTable& table, const std::vector<std::string>& facts, Scenario& scenario) {
  const std::string output = WithLineFeeds(scenario.output);
  for (const std::string& written : facts) {
    const std::string fact = WithLineFeeds(written);
    const std::string quoted = absl::StrCat("has \"", OneLine(fact, 120), "\", which ");
    if (absl::StripAsciiWhitespace(fact).empty()) return table.Reject("facts", "has a blank fact");
    if (StripControlCodes(fact) != fact) {
      return table.Reject("facts", quoted + "holds control codes that no projection shows");
    }
    if (absl::StrContains(scenario.output, fact)) {
      scenario.facts.push_back(fact);
    } else if (absl::StrContains(output, fact)) {
      for (const absl::string_view line : absl::StrSplit(fact, '\n', absl::SkipWhitespace())) {
        scenario.facts.emplace_back(line);
      }
    } else if (absl::StrContains(StripControlCodes(output), fact)) {
      return table.Reject("facts", quoted + "colour codes interrupt in the output; split it there");
    } else {
      return table.Reject("facts", quoted + "is not in the output");
    }
  }
}

void ReadScenario(ConfigTable& table, const std::filesystem::path& directory, Scenario& scenario) {
  std::string file;
  std::vector<std::string> facts;
  table.Text("file", file);
  table.Text("output", scenario.output);
  table.TextList("facts", facts);
  table.Flag("exact", scenario.exact_required);
  // In the order of Scenario::Ending.
  scenario.ending = static_cast<Scenario::Ending>(
      table.Choice("ending", {"succeeded", "failed", "cancelled"}).value_or(0));

  const bool has_file = table.Has("file");
  if (has_file == table.Has("output")) {
    return table.Reject("file", has_file ? "and output cannot both be set" : "or output is needed");
  }
  if (has_file) {
    if (file.empty()) return table.Reject("file", "is empty");
    absl::StatusOr<std::string> content = ReadOutputFile(directory / file);
    if (!content.ok()) {
      return table.Reject("file", absl::StrCat("cannot be read: ", content.status().message()));
    }
    scenario.output = *std::move(content);
  }
  if (scenario.output.empty()) return table.Reject(has_file ? "file" : "output", "has no content");

  const bool is_text = IsValidUtf8(scenario.output);
  scenario.exact_required |= !is_text;
  if (!scenario.exact_required) {
    if (facts.empty()) table.Reject("facts", "needs at least one fact, unless exact = true");
    AddFacts(table, facts, scenario);
  } else if (!facts.empty()) {
    table.Reject("facts", is_text ? "cannot go with exact = true, which shows all or nothing"
                                  : "cannot be checked: an output that is not UTF-8 is exact");
  }
}

void ReadScenarios(ConfigTable& table, const std::filesystem::path& directory,
                   std::vector<Scenario>& scenarios) {
  size_t total_bytes = 0;
  for (const std::string& name : table.Keys()) {
    if (!IsPlainName(name)) {
      return table.Reject(name,
                          absl::StrCat("needs a name of at most ", kMaxNameBytes,
                                       " letters, digits, - and _, starting with neither sign"));
    }
    if (scenarios.size() == kMaxScenarios) {
      return table.Reject(name, absl::StrCat("is over the limit of ", kMaxScenarios, " scenarios"));
    }
    Scenario& scenario = scenarios.emplace_back(Scenario{.name = name});
    table.Table(name, [&](ConfigTable& entry) { ReadScenario(entry, directory, scenario); });
    total_bytes += scenario.output.size();
    if (total_bytes > kMaxTotalMebibytes << 20) {
      return table.Reject(
          name, absl::StrCat("takes the outputs over ", kMaxTotalMebibytes, " MiB in all"));
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<Scenario>> LoadScenarios(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadWithinLimit(path));
  const std::filesystem::path directory = std::filesystem::path(path).parent_path();
  std::vector<Scenario> scenarios;
  PERCH_RETURN_IF_ERROR(ConfigTable::Read(text, path, [&](ConfigTable& root) {
    root.Table("scenarios",
               [&](ConfigTable& table) { ReadScenarios(table, directory, scenarios); });
  }));
  if (scenarios.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(path, ": there is no [scenarios.NAME] table"));
  }
  return scenarios;
}

}  // namespace perch
