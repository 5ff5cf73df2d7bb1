// Reads one line of an agent's JSON without trusting its shape.
#pragma once

#include <simdjson.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

// A value inside a JsonLine, or nothing. A value of another type than asked for reads as missing.
class JsonValue {
 public:
  JsonValue() = default;
  explicit JsonValue(simdjson::dom::element element) : element_(element) {}

  JsonValue operator[](absl::string_view key) const;
  std::vector<JsonValue> Items() const;
  std::vector<std::pair<absl::string_view, JsonValue>> Members() const;

  // Neither missing nor null.
  bool IsSet() const { return element_.has_value() && !element_->is_null(); }
  bool IsTrue() const;
  bool IsFalse() const;
  // Empty if missing.
  absl::string_view Text() const;
  std::optional<int32_t> Int32() const;
  // Zero if missing, negative or too large to be a count of anything.
  uint64_t Count() const;
  // The value as JSON. Empty if missing.
  std::string Serialize() const;

 private:
  std::optional<simdjson::dom::element> element_;
};

// Owns the values of one line.
class JsonLine {
 public:
  // Also takes what agents print and simdjson refuses. Invalid UTF-8 and lone surrogates read as
  // U+FFFD, integers beyond 64 bits as floating point, and whatever is nested too deep as null.
  explicit JsonLine(absl::string_view line);
  JsonLine(const JsonLine&) = delete;
  JsonLine& operator=(const JsonLine&) = delete;

  // Missing unless the line is a JSON object.
  JsonValue root() const { return root_; }

 private:
  bool Parse(absl::string_view text);

  simdjson::dom::parser parser_;
  JsonValue root_;
};

}  // namespace perch
