#include "policy/config_edit.h"

#include <toml++/toml.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/text.h"
#include "base/user_file.h"
#include "policy/config.h"

namespace perch {
namespace {

std::optional<toml::table> ParseToml(absl::string_view text) {
  try {
    return toml::parse(std::string(StripBom(text)));
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

std::string AsToml(const ConfigValue& value) {
  if (const bool* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value<std::string>(std::get<std::string>(value)),
                                 toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

// toml++ counts lines and characters from 1, after the byte order mark.
size_t OffsetOf(absl::string_view text, toml::source_position position) {
  size_t at = text.size() - StripBom(text).size();
  for (size_t line = 1; line < position.line && at < text.size(); ++at) {
    if (text[at] == '\n') ++line;
  }
  for (size_t column = 1; column < position.column && at < text.size(); ++column) {
    ++at;
    while (at < text.size() && (text[at] & 0xc0) == 0x80) ++at;
  }
  return at;
}

// The line of the table's last value, or else of its header.
toml::source_index LastLineOf(const toml::table& table) {
  toml::source_index line = table.source().begin.line;
  for (const auto& [key, node] : table) {
    if (!node.is_table()) line = std::max(line, node.source().end.line);
  }
  return line;
}

// Puts the value where it belongs if the file has the usual layout. The caller checks the result.
std::string PlaceValue(std::string text, const toml::table& root, const std::string& table_name,
                       const std::string& key, const ConfigValue& value) {
  const toml::table* table = root.at_path(table_name).as_table();
  if (const toml::node* old = table == nullptr ? nullptr : table->get(key)) {
    const size_t begin = OffsetOf(text, old->source().begin);
    return text.replace(begin, OffsetOf(text, old->source().end) - begin, AsToml(value));
  }

  const absl::string_view newline = absl::StrContains(text, "\r\n") ? "\r\n" : "\n";
  const bool is_empty = StripBom(text).empty();
  std::string lines = absl::StrCat(key, " = ", AsToml(value), newline);
  size_t at = text.size();
  if (table == nullptr) {
    lines = absl::StrCat(is_empty ? "" : newline, "[", table_name, "]", newline, lines);
  } else {
    at = OffsetOf(text, {.line = LastLineOf(*table) + 1, .column = 1});
  }
  if (!is_empty && text[at - 1] != '\n') lines = absl::StrCat(newline, lines);
  return text.insert(at, lines);
}

// False if something other than a table is in the way.
bool SetValue(toml::table& root, const std::string& table_name, const std::string& key,
              const ConfigValue& value) {
  toml::table* table = &root;
  for (const absl::string_view name : absl::StrSplit(table_name, '.')) {
    table = table->insert(std::string(name), toml::table()).first->second.as_table();
    if (table == nullptr) return false;
  }
  std::visit([&](const auto& held) { table->insert_or_assign(key, held); }, value);
  return true;
}

}  // namespace

std::string ConfigEdit::Lines() const {
  std::string lines = absl::StrCat("[", table, "]\n");
  for (const auto& [key, value] : values) {
    absl::StrAppend(&lines, key, " = ", AsToml(value), "\n");
  }
  return lines;
}

bool ConfigHasKey(absl::string_view text, const std::string& dotted_key) {
  const std::optional<toml::table> root = ParseToml(text);
  return root.has_value() && root->at_path(dotted_key).node() != nullptr;
}

bool SameButForPins(absl::string_view first, absl::string_view second) {
  const auto without_pins = [](absl::string_view text) {
    std::optional<toml::table> root = ParseToml(text);
    for (const char* table : {"paths.caveman", "paths.headroom"}) {
      for (const char* key : {"binary", "sha256", "mcp_binary", "mcp_sha256"}) {
        if (root) SetValue(*root, table, key, std::string());
      }
    }
    return root;
  };
  return without_pins(first) == without_pins(second);
}

absl::StatusOr<std::string> ApplyConfigEdit(absl::string_view text, const ConfigEdit& edit) {
  std::string edited(text);
  for (const auto& [key, value] : edit.values) {
    std::optional<toml::table> expected = ParseToml(edited);
    if (!expected.has_value()) return absl::FailedPreconditionError("it is not valid TOML");
    const auto old = expected->at_path(edit.table)[key];
    if (std::visit([&old](const auto& held) { return old == held; }, value)) continue;
    edited = PlaceValue(std::move(edited), *expected, edit.table, key, value);
    if (!SetValue(*expected, edit.table, key, value) || ParseToml(edited) != expected) {
      return absl::FailedPreconditionError(
          absl::StrCat("its layout has no line of its own for ", edit.table, ".", key,
                       ", as with an inline table or dotted keys"));
    }
  }
  return edited;
}

absl::Status EditConfigFile(const std::string& path, const ConfigEdit& edit) {
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(ParentOf(path)));
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
    const absl::StatusOr<std::string> edited = ApplyConfigEdit(text, edit);
    PERCH_RETURN_IF_ERROR(WithContext(path, edited.status()));
    PERCH_RETURN_IF_ERROR(ParseConfig(*edited, path).status());
    if (*edited == text) return absl::OkStatus();
    absl::Status replaced = ReplaceUserFile(path, text, *edited, Backup::kNone).status();
    // Otherwise another edit came first.
    if (!absl::IsAborted(replaced)) return replaced;
  }
}

}  // namespace perch
