#include <toml++/toml.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "absl/strings/str_cat.h"
#include "executors/agents/settings.h"

namespace perch {
namespace {

constexpr size_t kMaxJsonDepth = 128;

SettingsNode FromJson(std::string key, const boost::json::value& value) {
  SettingsNode node{.key = std::move(key)};
  if (const boost::json::object* object = value.if_object()) {
    for (const auto& member : *object) {
      node.children.push_back(FromJson(member.key(), member.value()));
    }
  } else if (const boost::json::array* array = value.if_array()) {
    for (const boost::json::value& item : *array) node.children.push_back(FromJson("", item));
  } else if (const boost::json::string* text = value.if_string()) {
    node.text.emplace(text->data(), text->size());
  } else if (!value.is_null()) {
    node.text = boost::json::serialize(value);
  }
  return node;
}

SettingsNode FromToml(std::string key, const toml::node& value) {
  SettingsNode node{.key = std::move(key)};
  if (const toml::table* table = value.as_table()) {
    for (const auto& [name, member] : *table) {
      node.children.push_back(FromToml(std::string(name.str()), member));
    }
  } else if (const toml::array* array = value.as_array()) {
    for (const toml::node& item : *array) node.children.push_back(FromToml("", item));
  } else if (const toml::value<bool>* flag = value.as_boolean()) {
    node.text = flag->get() ? "true" : "false";
  } else if (const toml::value<std::string>* text = value.as_string()) {
    node.text = text->get();
  }
  return node;
}

}  // namespace

absl::StatusOr<SettingsNode> ParseJsonSettings(absl::string_view text, bool with_comments) {
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  options.allow_comments = with_comments;
  options.allow_trailing_commas = with_comments;
  options.allow_invalid_utf8 = true;
  boost::system::error_code error;
  // The line feed ends a comment on the last line.
  const boost::json::value root = boost::json::parse(absl::StrCat(text, "\n"), error, {}, options);
  if (error || !root.is_object()) return absl::InvalidArgumentError("it is not a JSON object");
  return FromJson("", root);
}

absl::StatusOr<SettingsNode> ParseTomlSettings(absl::string_view text) {
  try {
    return FromToml("", toml::parse(std::string_view(text.data(), text.size())));
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("line ", error.source().begin.line, " is not valid TOML"));
  }
}

}  // namespace perch
