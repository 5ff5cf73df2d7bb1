// Reads one line of an agent's JSON without trusting its shape.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace boost::json {
class value;
}

namespace perch {

// A value inside a JsonLine, or nothing. A value of another type than asked for reads as missing.
class JsonValue {
 public:
  JsonValue() = default;
  explicit JsonValue(const boost::json::value* value) : value_(value) {}

  JsonValue operator[](absl::string_view key) const;
  std::vector<JsonValue> Items() const;
  std::vector<std::pair<absl::string_view, JsonValue>> Members() const;

  // Neither missing nor null.
  bool IsSet() const;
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
  const boost::json::value* value_ = nullptr;
};

// Owns the values of one line.
class JsonLine {
 public:
  // Also takes what agents print and a strict parser refuses. Invalid UTF-8 and lone surrogates
  // read as U+FFFD, and whatever is nested too deep as null.
  explicit JsonLine(absl::string_view line);
  ~JsonLine();
  JsonLine(const JsonLine&) = delete;
  JsonLine& operator=(const JsonLine&) = delete;

  // Missing unless the line is a JSON object.
  JsonValue root() const { return JsonValue(root_.get()); }

 private:
  bool Parse(absl::string_view text);

  std::unique_ptr<boost::json::value> root_;
};

}  // namespace perch
