#include "supervisor/cli/commands/style_files.h"

#include <fcntl.h>
#include <google/protobuf/struct.pb.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/text.h"
#include "policy/config.h"
#include "policy/config_edit.h"
#include "policy/style/filler.h"
#include "policy/style/levels.h"
#include "policy/style/memory_file.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr size_t kMaxMemoryFileBytes = 1 << 20;
constexpr size_t kMaxImportBytes = 16 << 10;

// With its byte order mark. It never waits for a pipe's writer.
absl::StatusOr<std::string> ReadTextFile(const std::string& path, size_t max_bytes) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY | O_NONBLOCK));
  struct stat info{};
  if (fstat(file.get(), &info) != 0) return ErrnoError(path);
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError(path + " is not a regular file");
  absl::StatusOr<std::string> text = ReadAll(file.get(), max_bytes);
  if (absl::IsOutOfRange(text.status())) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is larger than ", max_bytes >> 10, " KiB"));
  }
  PERCH_RETURN_IF_ERROR(WithContext(path, text.status()));
  PERCH_RETURN_IF_ERROR(CheckText(path, *text));
  return text;
}

// Gives a new file its content, and the owner and mode of `original`.
absl::Status FillLike(const struct stat& original, int fd, absl::string_view content) {
  if (fchown(fd, original.st_uid, original.st_gid) != 0 ||
      fchmod(fd, original.st_mode & ALLPERMS) != 0) {
    return ErrnoError("cannot keep its owner and mode");
  }
  PERCH_RETURN_IF_ERROR(WriteAll(fd, content));
  return SyncFile(fd);
}

// Takes the first free name of PATH.original, PATH.original.2 and so on. None ends in ".md", so no
// agent loads it.
absl::StatusOr<std::string> WriteBackup(const std::string& path, const struct stat& original,
                                        absl::string_view content) {
  for (int number = 1;; ++number) {
    std::string name =
        absl::StrCat(path, ".original", number == 1 ? "" : absl::StrCat(".", number));
    const absl::StatusOr<UniqueFd> file = OpenFile(name, O_WRONLY | O_CREAT | O_EXCL);
    if (absl::IsAlreadyExists(file.status())) continue;
    PERCH_RETURN_IF_ERROR(file.status());
    absl::Status written = FillLike(original, file->get(), content);
    if (written.ok()) written = SyncDirectory(ParentOf(path));
    if (written.ok()) return name;
    unlink(name.c_str());
    return WithContext(name, written);
  }
}

// Replaces the file that `path` leads to in one durable step, if it still holds `before`. Returns
// the name of its backup, which is empty if there was no file.
absl::StatusOr<std::string> ReplaceKeepingBackup(const std::string& path, absl::string_view before,
                                                 absl::string_view after) {
  const std::string target = RealPath(path).value_or(path);
  // The lock that EditConfigFile takes.
  PERCH_ASSIGN_OR_RETURN(const UniqueFd lock, OpenDirectory(ParentOf(target)));
  if (TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) return ErrnoError(ParentOf(target));
  struct stat original{};
  if (lstat(target.c_str(), &original) != 0) {
    if (errno != ENOENT || !before.empty()) return ErrnoError(path);
    PERCH_RETURN_IF_ERROR(PublishFile(target, after));
    return "";
  }
  if (access(target.c_str(), W_OK) != 0) return ErrnoError(path);
  if (ReadFile(target, before.size()).value_or(std::string(after)) != before) {
    return absl::AbortedError(path + " changed meanwhile, so nothing was written; try again");
  }

  std::string temporary = target + ".XXXXXX";
  const UniqueFd file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot write beside " + path);
  absl::Cleanup discard = [&temporary] { unlink(temporary.c_str()); };
  PERCH_RETURN_IF_ERROR(WithContext(path, FillLike(original, file.get(), after)));
  PERCH_ASSIGN_OR_RETURN(std::string backup, WriteBackup(target, original, before));
  PERCH_RETURN_IF_ERROR(RenameDurably(temporary, target));
  std::move(discard).Cancel();
  return backup;
}

struct CompressFlags {
  bool check = false;
  bool to_stdout = false;
};

// A script or a config would parse as prose, and lose words.
bool IsNamedLikeMarkdown(absl::string_view path) {
  return std::ranges::any_of(
      std::array{".md", ".markdown", ".mdc", ".txt", ".cursorrules", ".clinerules",
                 ".windsurfrules"},
      [path](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); });
}

absl::StatusOr<ExitCode> Compress(const CompressFlags& flags, Context& context) {
  const std::string& path = context.operands.words[0];
  if (flags.check && flags.to_stdout) {
    return absl::InvalidArgumentError("give either --check or --stdout");
  }
  PERCH_ASSIGN_OR_RETURN(const std::string before, ReadTextFile(path, kMaxMemoryFileBytes));
  if (!flags.check && !flags.to_stdout && !IsNamedLikeMarkdown(path)) {
    return absl::InvalidArgumentError(
        path + " is not named like Markdown (.md); --stdout prints the result without writing it");
  }
  const absl::StatusOr<std::string> after = CompressMarkdown(before);
  PERCH_RETURN_IF_ERROR(WithContext(path + " was left alone", after.status()));
  const bool writes = *after != before && !flags.check && !flags.to_stdout;
  std::string backup;
  if (writes) {
    PERCH_ASSIGN_OR_RETURN(backup, ReplaceKeepingBackup(path, before, *after));
  }

  std::string summary = absl::StrCat(path, ": ", before.size(), " bytes");
  if (*after == before) {
    summary += HasCjk(before) ? ", left alone since it has CJK text" : ", with nothing to drop";
  } else {
    absl::StrAppend(&summary, " before, ", after->size(), " after; ",
                    writes ? "the original is in " + backup : "the file is unchanged");
  }
  if (flags.to_stdout && !context.json) {
    PERCH_RETURN_IF_ERROR(context.out.WriteBytes(*after));
    PERCH_RETURN_IF_ERROR(context.out.FinishBytes());
    context.err.Note(summary);
    return ExitCode::kOk;
  }
  google::protobuf::Struct report;
  auto& fields = *report.mutable_fields();
  fields["bytes_before"].set_number_value(before.size());
  fields["bytes_after"].set_number_value(after->size());
  fields["written"].set_bool_value(writes);
  fields["backup"].set_string_value(ToValidUtf8(backup));
  if (flags.to_stdout) fields["text"].set_string_value(*after);
  return context.Print(report, Paragraph(summary) + "\n");
}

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
  // A ConfigEdit has only text values, so a switch goes in as a marked text and loses its quotes.
  ConfigEdit edit{.table = "style"};
  for (const ImportedKey& entry : plan) {
    if (entry.action != "add") continue;
    edit.values.emplace_back(entry.key,
                             (entry.key == "default" ? "" : "perch-switch:") + entry.value);
  }
  PERCH_ASSIGN_OR_RETURN(const std::string edited, ApplyConfigEdit(config, edit));
  return absl::StrReplaceAll(
      edited, {{"\"perch-switch:true\"", "true"}, {"\"perch-switch:false\"", "false"}});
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
  const std::string& source = context.operands.words[0];
  const std::string& file = context.home.config_file;
  PERCH_ASSIGN_OR_RETURN(const std::string json, ReadTextFile(source, kMaxImportBytes));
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
    PERCH_ASSIGN_OR_RETURN(backup, ReplaceKeepingBackup(file, before, *after));
    outcome = absl::StrCat("Added to ", file, backup.empty() ? "" : "; the original is in ", backup,
                           "\nIf a daemon runs, `perch stop` makes it take effect.");
  }
  (*report.mutable_fields())["written"].set_bool_value(changes && confirmed);
  (*report.mutable_fields())["backup"].set_string_value(ToValidUtf8(backup));
  return context.Print(report, Paragraph(outcome) + "\n");
}

}  // namespace

Command StyleCompressCommand() {
  const auto flags = std::make_shared<CompressFlags>();
  return {.name = "compress",
          .summary = "Drop filler from a Markdown memory file, and keep a backup",
          .usage = "FILE",
          .min_operands = 1,
          .max_operands = 1,
          .flags = {{"--check", "", "Report the sizes, and write nothing", &flags->check},
                    {"--stdout", "", "Print the result, and write nothing", &flags->to_stdout}},
          .examples = {"perch style compress --check AGENTS.md", "perch style compress AGENTS.md"},
          .run = [flags](Context& context) { return Compress(*flags, context); }};
}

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
