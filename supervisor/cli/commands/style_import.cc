#include <google/protobuf/struct.pb.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "base/user_file.h"
#include "policy/config.h"
#include "policy/config_edit.h"
#include "policy/style/levels.h"
#include "supervisor/cli/commands/style_files.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr size_t kMaxImportBytes = 16 << 10;

// What becomes of one key of the other plugin's config.
struct ImportedKey {
  std::string source;
  // "add", "keep", "skip" or "unknown".
  std::string action;
  // Under [style].
  std::string key;
  std::string value;
  std::string reason;
};

// In the order in which they count.
constexpr std::array kLevelKeys = {"defaultMode", "defaultLevel", "level"};
constexpr std::array kSwitchKeys = {"enabled", "auto_clarity", "shrink_tools",
                                    "sanitize_responses"};

absl::StatusOr<nlohmann::json> ParseSettings(absl::string_view text) {
  try {
    nlohmann::json settings = nlohmann::json::parse(text.begin(), text.end());
    if (settings.is_object()) return settings;
    return absl::InvalidArgumentError("it must hold one JSON object");
  } catch (const nlohmann::json::exception& error) {
    const absl::string_view what = error.what();
    return absl::InvalidArgumentError("it is not valid JSON: " +
                                      OneLine(what.substr(what.find(']') + 1), 200));
  }
}

absl::StatusOr<ImportedKey> ImportLevel(const std::string& source, const nlohmann::json& value) {
  if (!value.is_string()) return absl::InvalidArgumentError(source + " must be a level in quotes");
  const std::string name =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(value.get<std::string>()));
  if (name == "commit" || name == "review" || name == "compress") {
    return ImportedKey{
        .source = source, .action = "skip", .reason = name + " is a skill, not a level"};
  }
  const auto level = ParseLevel(name == "stop" || name == "disable" ? "off" : name);
  PERCH_RETURN_IF_ERROR(WithContext(source, level.status()));
  return ImportedKey{
      .source = source, .action = "add", .key = "default", .value = NameOfLevel(*level)};
}

absl::StatusOr<std::vector<ImportedKey>> PlanImport(absl::string_view json,
                                                    absl::string_view config) {
  PERCH_ASSIGN_OR_RETURN(nlohmann::json settings, ParseSettings(json));
  std::vector<ImportedKey> plan;
  std::string level_source;
  for (const std::string source : kLevelKeys) {
    if (!settings[source].is_null()) {
      PERCH_ASSIGN_OR_RETURN(ImportedKey level, ImportLevel(source, settings[source]));
      if (!level_source.empty()) {
        level = {.source = source, .action = "skip", .reason = level_source + " comes first"};
      }
      if (level.action == "add") level_source = source;
      plan.push_back(std::move(level));
    }
    settings.erase(source);
  }
  for (const std::string source : kSwitchKeys) {
    if (const nlohmann::json& value = settings[source]; value.is_boolean()) {
      plan.push_back({.source = source,
                      .action = "add",
                      .key = source,
                      .value = value.get<bool>() ? "true" : "false"});
    } else if (!value.is_null()) {
      return absl::InvalidArgumentError(source + " must be true or false, without quotes");
    }
    settings.erase(source);
  }
  for (ImportedKey& entry : plan) {
    if (entry.action != "add" || !ConfigHasKey(config, "style." + entry.key)) continue;
    entry.action = "keep";
    entry.reason = absl::StrCat("style.", entry.key, " is already set");
  }
  for (const auto& unknown : settings.items()) {
    plan.push_back({.source = unknown.key(), .action = "unknown", .reason = "not imported"});
  }
  return plan;
}

absl::StatusOr<std::string> WithImportedKeys(absl::string_view config,
                                             const std::vector<ImportedKey>& plan) {
  ConfigEdit edit{.table = "style"};
  for (const ImportedKey& entry : plan) {
    if (entry.action != "add") continue;
    edit.values.emplace_back(entry.key, entry.key == "default"
                                            ? ConfigValue(entry.value)
                                            : ConfigValue(entry.value == "true"));
  }
  return ApplyConfigEdit(config, edit);
}

// Adds the plan to `report`, and returns it as text.
std::string DescribePlan(const std::vector<ImportedKey>& plan, Style style,
                         google::protobuf::Struct& report) {
  Table table;
  google::protobuf::ListValue& keys = *(*report.mutable_fields())["keys"].mutable_list_value();
  for (const ImportedKey& entry : plan) {
    const bool adds = entry.action == "add";
    table.AddRow({{entry.action, adds ? Colour::kGreen : Colour::kDim},
                  {OneLine(entry.source, 60)},
                  {adds ? absl::StrCat("style.", entry.key, " = ", entry.value) : entry.reason}});
    auto& fields = *keys.add_values()->mutable_struct_value()->mutable_fields();
    fields["source"].set_string_value(entry.source);
    fields["action"].set_string_value(entry.action);
    fields["key"].set_string_value(entry.key);
    fields["value"].set_string_value(entry.value);
    fields["reason"].set_string_value(entry.reason);
  }
  return table.Render(style);
}

absl::StatusOr<bool> Confirm(Console& console, const std::string& question) {
  PERCH_RETURN_IF_ERROR(console.Write(Paragraph(question) + " [y/N] "));
  std::string buffer(256, '\0');
  PERCH_ASSIGN_OR_RETURN(const std::string line, ReadPiece("the answer", STDIN_FILENO, buffer));
  const std::string answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(line));
  return answer == "y" || answer == "yes";
}

absl::StatusOr<ExitCode> Import(bool confirmed, Context& context) {
  PERCH_RETURN_IF_ERROR(context.CheckLocal("an import"));
  const std::string& source = context.operands.words[0];
  const std::string& file = context.home.config_file;
  PERCH_ASSIGN_OR_RETURN(const std::string json, ReadRegularFile(source, kMaxImportBytes));
  PERCH_RETURN_IF_ERROR(CheckText(source, json));
  PERCH_ASSIGN_OR_RETURN(const std::string before, ReadConfigText(file));
  PERCH_RETURN_IF_ERROR(ParseConfig(before, file).status());
  const auto plan = PlanImport(StripBom(json), before);
  PERCH_RETURN_IF_ERROR(WithContext(source, plan.status()));

  google::protobuf::Struct report;
  const std::string preview = DescribePlan(*plan, context.out.style(), report);
  if (!context.json) PERCH_RETURN_IF_ERROR(context.out.Write(preview));
  const absl::StatusOr<std::string> after = WithImportedKeys(before, *plan);
  PERCH_RETURN_IF_ERROR(WithContext("set the keys yourself in " + file, after.status()));
  PERCH_RETURN_IF_ERROR(ParseConfig(*after, file).status());

  const bool changes = *after != before;
  if (changes && !confirmed && !context.json && context.out.is_terminal() &&
      isatty(STDIN_FILENO) == 1) {
    PERCH_ASSIGN_OR_RETURN(confirmed, Confirm(context.out, absl::StrCat("Add to ", file, "?")));
  }
  std::string backup;
  std::string outcome =
      changes ? "Nothing was changed; --yes applies this." : "There is nothing to add.";
  if (changes && confirmed) {
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(ParentOf(file)));
    PERCH_ASSIGN_OR_RETURN(backup, ReplaceUserFile(file, before, *after, Backup::kKeep));
    outcome = absl::StrCat("Added to ", file, backup.empty() ? "" : "; the original is in ", backup,
                           "\nIf a daemon runs, `perch reload` makes it take effect.");
  }
  (*report.mutable_fields())["written"].set_bool_value(changes && confirmed);
  (*report.mutable_fields())["backup"].set_string_value(ToValidUtf8(backup));
  return context.Print(report, Paragraph(outcome) + "\n");
}

}  // namespace

Command StyleImportCommand() {
  const auto confirmed = std::make_shared<bool>(false);
  return {.name = "import",
          .summary = "Preview, then add, the settings in another plugin's JSON config",
          .usage = "FILE",
          .min_operands = 1,
          .max_operands = 1,
          .flags = {{"-y,--yes", "", "Apply them without asking", confirmed.get()}},
          .examples = {"perch style import ~/.config/caveman/config.json"},
          .run = [confirmed](Context& context) { return Import(*confirmed, context); }};
}

}  // namespace perch
