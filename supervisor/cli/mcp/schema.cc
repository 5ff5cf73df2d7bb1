#include "supervisor/cli/mcp/schema.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

using Json = nlohmann::json;

Json SchemaOf(const Parameter& parameter) {
  switch (parameter.type) {
    case Parameter::Type::kInteger:
      return {{"type", "integer"}, {"minimum", parameter.min}, {"maximum", parameter.max}};
    case Parameter::Type::kBoolean:
      return {{"type", "boolean"}};
    case Parameter::Type::kStrings:
      return {{"type", "array"}, {"items", {{"type", "string"}}}};
    default:
      return {{"type", "string"}};
  }
}

absl::StatusOr<ToolArguments::Value> Convert(const Parameter& parameter, const Json& value) {
  const auto must_be = [&parameter](absl::string_view what) {
    return absl::InvalidArgumentError(absl::StrCat(parameter.name, " must be ", what));
  };
  switch (parameter.type) {
    case Parameter::Type::kInteger: {
      const double number = value.is_number() ? value.get<double>() : NAN;
      if (number == std::floor(number) && number >= static_cast<double>(parameter.min) &&
          number <= static_cast<double>(parameter.max)) {
        return ToolArguments::Value(static_cast<int64_t>(number));
      }
      return must_be(absl::StrCat("a whole number from ", parameter.min, " to ", parameter.max));
    }
    case Parameter::Type::kBoolean:
      if (!value.is_boolean()) return must_be("true or false");
      return ToolArguments::Value(value.get<bool>());
    case Parameter::Type::kStrings:
      if (!value.is_array() || !std::all_of(value.begin(), value.end(),
                                            [](const Json& item) { return item.is_string(); })) {
        return must_be("an array of strings");
      }
      return ToolArguments::Value(value.get<std::vector<std::string>>());
    default:
      // Models write a line number or a count of seconds without quotes.
      if (value.is_number_integer()) return ToolArguments::Value(value.dump());
      if (!value.is_string()) return must_be("a string");
      PERCH_RETURN_IF_ERROR(CheckText(parameter.name, value.get<std::string>()));
      return ToolArguments::Value(value.get<std::string>());
  }
}

}  // namespace

const Json& Member(const Json& object, const std::string& name) {
  static const Json* const missing = new Json();
  const auto member = object.find(name);
  return member == object.end() ? *missing : *member;
}

Json DescribeTool(const Tool& tool) {
  Json schema = {{"type", "object"}, {"additionalProperties", false}};
  for (const Parameter& parameter : tool.parameters) {
    Json& property = schema["properties"][parameter.name] = SchemaOf(parameter);
    property["description"] = parameter.description;
    if (parameter.required) schema["required"].push_back(parameter.name);
  }
  const bool reads = tool.effect == Tool::Effect::kReads;
  const bool starts = tool.effect == Tool::Effect::kStartsWork;
  return {{"name", tool.name},
          {"description", tool.description},
          {"inputSchema", schema},
          {"annotations",
           {{"readOnlyHint", reads},
            {"destructiveHint", !reads},
            {"idempotentHint", !starts},
            {"openWorldHint", starts}}}};
}

absl::StatusOr<ToolArguments> CheckArguments(const Tool& tool, const Json& given) {
  std::vector<std::string> names;
  names.reserve(tool.parameters.size());
  for (const Parameter& parameter : tool.parameters) names.push_back(parameter.name);
  for (const auto& argument : given.items()) {
    if (std::count(names.begin(), names.end(), argument.key()) > 0) continue;
    return absl::InvalidArgumentError(absl::StrCat(tool.name, " has no argument ",
                                                   Quoted(argument.key()), "; it takes ",
                                                   absl::StrJoin(names, ", ")));
  }
  ToolArguments arguments;
  for (const Parameter& parameter : tool.parameters) {
    const Json& value = Member(given, parameter.name);
    if (!value.is_null()) {
      PERCH_ASSIGN_OR_RETURN(arguments.values[parameter.name], Convert(parameter, value));
    } else if (parameter.required) {
      return absl::InvalidArgumentError(absl::StrCat(tool.name, " needs ", parameter.name));
    }
  }
  return arguments;
}

}  // namespace perch
