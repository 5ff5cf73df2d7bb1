#include "policy/config_table.h"

#include <toml++/toml.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"

namespace perch {
namespace {

absl::string_view SyntaxHint(absl::string_view text, size_t line_number) {
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  const absl::string_view line = lines[std::clamp<size_t>(line_number, 1, lines.size()) - 1];
  if (absl::StrContains(line, "\u00a0")) return " (the line has a non-breaking space)";
  if (absl::StrContains(line, "“") || absl::StrContains(line, "‘")) return " (use straight quotes)";
  const bool bare =
      absl::StrContains(line, '=') && line.find_first_of("\"'") == absl::string_view::npos;
  return bare ? " (text, sizes and durations need quotes)" : "";
}

}  // namespace

struct ConfigTable::State {
  // Marks `key` as known.
  const toml::node* Find(const std::string& key) {
    known.push_back(key);
    every_key.push_back(prefix + key);
    return table.get(key);
  }

  // A string, or a whole number spelled as one.
  std::optional<std::string> Quantity(const std::string& key) {
    const toml::node* node = Find(key);
    if (node == nullptr) return std::nullopt;
    if (node->is_integer()) return absl::StrCat(node->as_integer()->get());
    if (node->is_floating_point()) return absl::StrCat(node->as_floating_point()->get());
    return node->value_or(std::string());
  }

  void Fail(const toml::source_region& where, absl::string_view problem) {
    status.Update(absl::InvalidArgumentError(
        absl::StrCat(path, ":", where.begin.line, ": ", OneLine(problem, 400))));
  }

  void Visit(const Reader& read) {
    ConfigTable reader(*this);
    read(reader);
    for (const auto& [key, value] : table) {
      const std::string name(key.str());
      if (std::ranges::find(known, name) != known.end() || !status.ok()) continue;
      Fail(key.source(), absl::StrCat("unknown key \"", prefix, name, "\"; the nearest is \"",
                                      NearestKey(name), "\""));
    }
  }

  // A key of this table, unless another table has one of exactly this name.
  std::string NearestKey(const std::string& name) const {
    std::string nearest = prefix + NearestMatch(name, known);
    if (absl::EqualsIgnoreCase(nearest, prefix + name)) return nearest;
    std::vector<std::string> elsewhere;
    for (const std::string& key : every_key) {
      if (key.ends_with("." + name)) elsewhere.push_back(key);
    }
    return elsewhere.empty() ? nearest : NearestMatch(prefix + name, elsewhere);
  }

  const toml::table& table;
  // The table's own dotted name, and a dot.
  std::string prefix;
  const std::string& path;
  absl::Status& status;
  // The dotted names of all that was asked for, in any table.
  std::vector<std::string>& every_key;
  std::vector<std::string> known;
};

absl::Status ConfigTable::Read(absl::string_view text, const std::string& path,
                               const Reader& read) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff") ||
      text.substr(0, 2).find('\0') != absl::string_view::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ":1: the file is UTF-16; save it as UTF-8"));
  }
  if (const size_t valid = ValidUtf8Prefix(text); valid < text.size()) {
    const auto line = 1 + std::count(text.begin(), text.begin() + valid, '\n');
    return absl::InvalidArgumentError(
        absl::StrCat(path, ":", line, ": the file is not UTF-8; save it as UTF-8"));
  }
  absl::Status status;
  toml::table root;
  std::vector<std::string> every_key;
  // A first pass over nothing learns every key.
  State{root, "", path, status, every_key}.Visit(read);
  State state{root, "", path, status, every_key};
  try {
    root = toml::parse(std::string(StripBom(text)));
  } catch (const toml::parse_error& error) {
    state.Fail(error.source(), absl::StrCat(std::string(error.description()),
                                            SyntaxHint(text, error.source().begin.line)));
    return status;
  }
  state.Visit(read);
  return status;
}

void ConfigTable::Table(const std::string& key, const Reader& read) {
  const toml::node* node = state_.Find(key);
  if (node != nullptr && !node->is_table()) return Reject(key, "must be a table");
  const toml::table absent;
  State{node == nullptr ? absent : *node->as_table(), absl::StrCat(state_.prefix, key, "."),
        state_.path, state_.status, state_.every_key}
      .Visit(read);
}

std::vector<std::string> ConfigTable::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : state_.table) keys.emplace_back(key.str());
  return keys;
}

bool ConfigTable::Has(const std::string& key) const { return state_.table.contains(key); }

void ConfigTable::Text(const std::string& key, std::string& target) {
  const toml::node* node = state_.Find(key);
  if (node == nullptr) return;
  if (!node->is_string()) return Reject(key, "must be a string in quotes");
  if (absl::StrContains(node->as_string()->get(), '\0')) return Reject(key, "must not hold NUL");
  target = node->as_string()->get();
}

void ConfigTable::TextList(const std::string& key, std::vector<std::string>& target) {
  const toml::node* node = state_.Find(key);
  if (node == nullptr) return;
  const toml::array* items = node->as_array();
  if (items == nullptr || !(items->empty() || items->is_homogeneous(toml::node_type::string))) {
    return Reject(key, "must be a list of strings");
  }
  target.clear();
  for (const toml::node& item : *items) target.push_back(item.as_string()->get());
}

std::optional<size_t> ConfigTable::Choice(const std::string& key,
                                          const std::vector<std::string>& choices) {
  const std::optional<std::string> value = state_.Quantity(key);
  if (!value) return std::nullopt;
  for (size_t index = 0; index < choices.size(); ++index) {
    if (absl::EqualsIgnoreCase(*value, choices[index])) return index;
  }
  Reject(key, absl::StrCat("must be one of ", absl::StrJoin(choices, ", ")));
  return std::nullopt;
}

void ConfigTable::Flag(const std::string& key, bool& target) {
  const toml::node* node = state_.Find(key);
  if (node == nullptr) return;
  if (!node->is_boolean()) return Reject(key, "must be true or false, without quotes");
  target = node->as_boolean()->get();
}

void ConfigTable::Count(const std::string& key, uint32_t least, uint32_t& target) {
  const toml::node* node = state_.Find(key);
  if (node == nullptr) return;
  const int64_t value = node->value_exact<int64_t>().value_or(-1);
  if (value < least || value > INT32_MAX) {
    return Reject(key, absl::StrCat("must be a whole number from ", least, " to ", INT32_MAX,
                                    node->is_string() ? ", without quotes" : ""));
  }
  target = value;
}

std::optional<double> ConfigTable::Amount(const std::string& key) {
  const toml::node* node = state_.Find(key);
  if (node == nullptr) return std::nullopt;
  const double value = node->value<double>().value_or(-1);
  if (value >= 0 && value <= 1e9) return value;
  Reject(key, "must be a number from 0 to a billion");
  return std::nullopt;
}

void ConfigTable::Duration(const std::string& key, absl::Duration& target) {
  const std::optional<std::string> text = state_.Quantity(key);
  if (!text) return;
  const absl::StatusOr<absl::Duration> value = ParseDuration(*text);
  if (!value.ok()) return Reject(key, absl::StrCat("is wrong: ", value.status().message()));
  target = *value;
}

void ConfigTable::Size(const std::string& key, uint64_t& target) {
  const std::optional<std::string> text = state_.Quantity(key);
  if (!text) return;
  const absl::StatusOr<uint64_t> value = ParseSize(*text);
  if (!value.ok()) return Reject(key, absl::StrCat("is wrong: ", value.status().message()));
  target = *value;
}

void ConfigTable::Reject(const std::string& key, absl::string_view problem) {
  const toml::node* node = state_.table.get(key);
  state_.Fail(node == nullptr ? state_.table.source() : node->source(),
              absl::StrCat(state_.prefix, key, " ", problem));
}

}  // namespace perch
