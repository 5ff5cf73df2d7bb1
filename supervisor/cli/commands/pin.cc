// `perch pin`. It reads and writes local files, and needs no daemon.
#include <google/protobuf/struct.pb.h>

#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/built_in_pins.h"
#include "policy/config_edit.h"
#include "routing/paths/pin_check.h"
#include "routing/paths/pinned_program.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

google::protobuf::Struct TextFields(
    const std::vector<std::pair<const char*, std::string>>& values) {
  google::protobuf::Struct message;
  for (const auto& [name, value] : values) {
    (*message.mutable_fields())[name].set_string_value(ToValidUtf8(value));
  }
  return message;
}

std::string DescribePin(const std::string& sha256, const std::string& source) {
  if (sha256.empty()) return "none";
  return absl::StrCat(sha256, " (", source,
                      source == "built in" ? absl::StrCat(", ", kPinnedCavemanRelease) : "", ")");
}

Table::Cell VerdictOn(const PinCheck& check) {
  if (check.matches()) return {"matches", Colour::kGreen};
  if (!check.is_configured()) {
    return {absl::StrCat("not configured; `perch pin ", check.name, " BINARY` sets it up")};
  }
  if (!check.error.empty()) return {"FAULT: " + check.error, Colour::kRed};
  return {absl::StrCat(check.pin.sha256.empty() ? "NOT PINNED" : "MISMATCH",
                       "; if you trust this program, run `perch pin ", check.name, "`"),
          Colour::kRed};
}

absl::StatusOr<ExitCode> ListPins(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const Config config, LoadConfig(context.home.config_file));
  Table table;
  google::protobuf::Struct report;
  google::protobuf::ListValue& pins = *(*report.mutable_fields())["pins"].mutable_list_value();
  bool sound = true;
  for (const PinSlot& slot : kPinSlots) {
    const PinCheck check = CheckPin(slot, config, context.home);
    sound = sound && !check.is_fault();

    table.AddRow({{check.name}, VerdictOn(check)});
    table.AddField("path", check.pin.binary);
    table.AddField("pin", DescribePin(check.pin.sha256, check.source));
    table.AddField("found", check.found);
    if (&slot != &kPinSlots.back()) table.AddRow({});

    google::protobuf::Struct& entry = *pins.add_values()->mutable_struct_value();
    entry = TextFields({{"name", check.name},
                        {"binary", check.pin.binary},
                        {"sha256", check.pin.sha256},
                        {"source", check.source},
                        {"found", check.found},
                        {"error", check.error}});
    (*entry.mutable_fields())["matches"].set_bool_value(check.matches());
  }
  (*report.mutable_fields())["ok"].set_bool_value(sound);
  return context.Print(report, table.Render(context.out.style()),
                       sound ? ExitCode::kOk : ExitCode::kNotSucceeded);
}

absl::StatusOr<const PinSlot*> FindSlot(const std::string& name) {
  for (const PinSlot& slot : kPinSlots) {
    if (absl::EqualsIgnoreCase(name, slot.name)) return &slot;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("there is no pin called ", Quoted(name),
                   "; the names are caveman, caveman-mcp and headroom"));
}

// A bare name is a file here, or else on PATH. Links stay, since their owner may repoint them.
absl::StatusOr<std::string> LocateBinary(const std::string& typed) {
  if (typed.empty()) return absl::InvalidArgumentError("BINARY is empty");
  std::error_code error;
  const bool is_here =
      !absl::StrContains(typed, '/') && std::filesystem::is_regular_file(typed, error);
  PERCH_ASSIGN_OR_RETURN(const std::string here, RealPath("."));
  const absl::StatusOr<std::string> found =
      FindProgram(is_here ? "./" + typed : typed, ValueOf(CurrentEnvironment(), "PATH"), here);
  if (!found.ok()) return absl::InvalidArgumentError(found.status().message());

  std::string path = std::filesystem::path(*found).lexically_normal();
  // After a link, ".." does not undo the name before it.
  if (!std::filesystem::equivalent(path, *found, error)) path = *found;
  PERCH_RETURN_IF_ERROR(CheckText(absl::StrCat("the path ", Quoted(path)), path));
  return path;
}

ConfigEdit EditOf(const PinSlot& slot, const std::optional<std::string>& binary,
                  const std::string& sha256) {
  ConfigEdit edit{.table = slot.table};
  if (binary.has_value()) edit.values.emplace_back(slot.binary_key(), *binary);
  edit.values.emplace_back(slot.digest_key(), sha256);
  return edit;
}

// The config as it will be, but for the digest. A file that only this pin keeps from loading, as
// with a placeholder for the digest, is thereby no obstacle.
absl::StatusOr<Config> PreviewConfig(const PinSlot& slot, const std::optional<std::string>& binary,
                                     const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  const auto edited = ApplyConfigEdit(text, EditOf(slot, binary, std::string(64, '0')));
  PERCH_RETURN_IF_ERROR(edited.status());
  return ParseConfig(*edited, path);
}

absl::StatusOr<ExitCode> RecordPin(Context& context) {
  const std::vector<std::string>& words = context.operands.words;
  const std::string& file = context.home.config_file;
  PERCH_ASSIGN_OR_RETURN(const PinSlot* slot, FindSlot(words[0]));
  std::optional<std::string> given;
  if (words.size() > 1) {
    PERCH_ASSIGN_OR_RETURN(given, LocateBinary(words[1]));
  }

  const absl::StatusOr<Config> before = LoadConfig(file);
  const absl::StatusOr<Config> config = before.ok() ? before : PreviewConfig(*slot, given, file);
  if (!config.ok()) return before.status();
  const Pin old = before.ok() ? slot->in(before->paths) : Pin();
  const std::string binary = given.value_or(slot->in(config->paths).binary);
  if (binary.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(slot->name, " is not configured; give its program, as in `perch pin ",
                     slot->name, " BINARY`"));
  }
  PERCH_ASSIGN_OR_RETURN(const std::string sha256,
                         DigestOfProgram(binary, context.home.pin_cache()));

  const ConfigEdit edit = EditOf(*slot, given, sha256);
  if (const absl::Status edited = EditConfigFile(file, edit); !edited.ok()) {
    context.err.Note(
        absl::StrCat(edited.message(), "; nothing was changed, so set these yourself:"));
    context.err.Line(Paragraph(edit.Lines()));
    return ExitCode::kError;
  }

  Table table;
  table.AddField("pinned", absl::StrCat(slot->name, " in ", file));
  if (old.binary != binary) table.AddField("old path", old.binary);
  table.AddField("path", binary);
  table.AddField("old", DescribePin(old.sha256, before.ok() ? SourceOfPin(*slot, *before) : ""));
  table.AddField("new", sha256 + (sha256 == old.sha256 ? " (the same)" : ""));
  return context.Print(TextFields({{"name", slot->name},
                                   {"config", file},
                                   {"old_binary", old.binary},
                                   {"old_sha256", old.sha256},
                                   {"binary", binary},
                                   {"sha256", sha256}}),
                       table.Render(context.out.style()));
}

}  // namespace

Command PinCommand() {
  return {
      .name = "pin",
      .summary = "Compare the proxies with their pinned digests, or record another digest",
      .usage = "[(caveman | caveman-mcp | headroom) [BINARY]]",
      .max_operands = 2,
      .examples = {"perch pin", "perch pin headroom /opt/headroom/bin/headroom",
                   "perch pin caveman"},
      .run = [](Context& context) -> absl::StatusOr<ExitCode> {
        PERCH_RETURN_IF_ERROR(context.CheckLocal("pin"));
        return context.operands.words.empty() ? ListPins(context) : RecordPin(context);
      },
  };
}

}  // namespace perch
