// JSON helpers that the fakes use to read scripts and to write events.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace perch::fakes {

using Json = nlohmann::ordered_json;

// One line of JSON, without a line break. Invalid UTF-8 becomes U+FFFD.
std::string Dump(const Json& value);

// Returns a value for which is_discarded() holds if `text` is not JSON.
Json ParseOrDiscard(std::string_view text);

// The member, or null if `object` is no object or lacks it.
const Json& At(const Json& object, std::string_view key);
template <typename... Keys>
const Json& At(const Json& object, std::string_view key, std::string_view next, Keys... rest) {
  return At(At(object, key), next, rest...);
}

// The string, or an empty one if `value` is anything else.
std::string Text(const Json& value);

// Empty if the variable is not set.
std::string Variable(const std::string& name);

// This process's environment, as an object.
Json Environment();

// Returns a value for which is_discarded() holds if the file is not JSON or cannot be read.
Json ReadJsonOrDiscard(const std::string& path);

// Reads a file that holds a JSON list. Errors name the file.
absl::StatusOr<Json> ReadJsonList(const std::string& path);

// Appends one line with a single write, so that concurrent writers do not
// interleave. A new file is readable by its owner alone.
absl::Status AppendJsonLine(const std::string& path, const Json& value);

// Reads the fields of a script's object. A getter returns nullopt if its field
// is absent or wrong, and Finish() reports the first problem.
class Fields {
 public:
  explicit Fields(Json object);

  std::optional<std::string> String(const std::string& name);
  std::optional<bool> Bool(const std::string& name);
  std::optional<uint64_t> Integer(const std::string& name, uint64_t min, uint64_t max);
  // From zero to a day; fractions are allowed.
  std::optional<double> Seconds(const std::string& name);
  std::optional<Json> Any(const std::string& name);

  std::string RequiredString(const std::string& name);
  void Require(const std::string& name);
  void Fail(std::string_view problem);

  // Also fails if the object has a field that no getter asked for.
  absl::Status Finish() const;

 private:
  Json object_;
  std::set<std::string> known_;
  absl::Status status_;
};

}  // namespace perch::fakes
