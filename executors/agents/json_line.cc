#include "executors/agents/json_line.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"

namespace perch {
namespace {

// Far below simdjson's limit, and far above any field that a parser reads.
constexpr int kRepairedDepth = 256;
// The length of "\uXXXX".
constexpr size_t kEscapeBytes = 6;
// Every integer of this many digits fits in 64 bits.
constexpr size_t kSafeDigits = 18;

// The UTF-16 code unit of the escape that `text` starts with, or 0.
uint32_t EscapedUnit(absl::string_view text) {
  uint32_t unit = 0;
  const bool valid = text.size() >= kEscapeBytes && absl::StartsWith(text, "\\u") &&
                     absl::SimpleHexAtoi(text.substr(2, 4), &unit);
  return valid ? unit : 0;
}

bool IsHighSurrogate(uint32_t unit) { return (unit & 0xFC00) == 0xD800; }
bool IsLowSurrogate(uint32_t unit) { return (unit & 0xFC00) == 0xDC00; }

void Move(size_t bytes, absl::string_view& from, std::string& to) {
  bytes = std::min(bytes, from.size());
  to.append(from.data(), bytes);
  from.remove_prefix(bytes);
}

// Moves the string literal that `rest` starts with, replacing its lone surrogates.
void MoveString(absl::string_view& rest, std::string& out) {
  Move(1, rest, out);
  while (!rest.empty() && rest.front() != '"') {
    const uint32_t unit = EscapedUnit(rest);
    if (IsHighSurrogate(unit) && IsLowSurrogate(EscapedUnit(rest.substr(kEscapeBytes)))) {
      Move(2 * kEscapeBytes, rest, out);
    } else if (IsHighSurrogate(unit) || IsLowSurrogate(unit)) {
      rest.remove_prefix(kEscapeBytes);
      out += "\\ufffd";
    } else {
      Move(rest.front() == '\\' ? 2 : rest.find_first_of("\\\""), rest, out);
    }
  }
  Move(1, rest, out);
}

// Moves the number that `rest` starts with, giving an overlong integer a fraction.
void MoveNumber(absl::string_view& rest, std::string& out) {
  const absl::string_view number = rest.substr(0, rest.find_first_not_of("0123456789.eE+-"));
  Move(number.size(), rest, out);
  if (number.size() > kSafeDigits && number.find_first_of(".eE") == absl::string_view::npos) {
    out += ".0";
  }
}

// Rewrites the tokens that simdjson refuses. Whether the result is JSON is still its decision.
std::string Repair(absl::string_view rest) {
  std::string out;
  out.reserve(rest.size());
  int depth = 0;
  size_t start_of_too_deep = 0;
  while (!rest.empty()) {
    const char next = rest.front();
    if (next == '"') {
      MoveString(rest, out);
    } else if (absl::ascii_isdigit(next)) {
      MoveNumber(rest, out);
    } else {
      if ((next == '[' || next == '{') && ++depth == kRepairedDepth) start_of_too_deep = out.size();
      Move(1, rest, out);
      if ((next == ']' || next == '}') && depth-- == kRepairedDepth) {
        out.resize(start_of_too_deep);
        out += "null";
      }
    }
  }
  return IsValidUtf8(out) ? std::move(out) : ToValidUtf8(out);
}

// The value as a T, if it is one.
template <typename T>
std::optional<T> As(const std::optional<simdjson::dom::element>& element) {
  T value{};
  if (!element.has_value() || element->get(value) != simdjson::SUCCESS) return std::nullopt;
  return value;
}

}  // namespace

JsonValue JsonValue::operator[](absl::string_view key) const {
  simdjson::dom::element member;
  const bool found = element_.has_value() &&
                     element_->at_key({key.data(), key.size()}).get(member) == simdjson::SUCCESS;
  return found ? JsonValue(member) : JsonValue();
}

std::vector<JsonValue> JsonValue::Items() const {
  std::vector<JsonValue> items;
  if (const auto array = As<simdjson::dom::array>(element_)) {
    for (const simdjson::dom::element item : *array) items.emplace_back(item);
  }
  return items;
}

std::vector<std::pair<absl::string_view, JsonValue>> JsonValue::Members() const {
  std::vector<std::pair<absl::string_view, JsonValue>> members;
  if (const auto object = As<simdjson::dom::object>(element_)) {
    for (const auto [key, value] : *object) {
      members.emplace_back(absl::string_view(key.data(), key.size()), JsonValue(value));
    }
  }
  return members;
}

bool JsonValue::IsTrue() const { return As<bool>(element_).value_or(false); }

bool JsonValue::IsFalse() const { return !As<bool>(element_).value_or(true); }

absl::string_view JsonValue::Text() const {
  const std::string_view text = As<std::string_view>(element_).value_or("");
  return {text.data(), text.size()};
}

std::optional<int32_t> JsonValue::Int32() const {
  const std::optional<int64_t> number = As<int64_t>(element_);
  if (!number.has_value() || !std::in_range<int32_t>(*number)) return std::nullopt;
  return static_cast<int32_t>(*number);
}

uint64_t JsonValue::Count() const {
  constexpr double kLargestExact = uint64_t{1} << std::numeric_limits<double>::digits;
  const double number = As<double>(element_).value_or(0);
  return number > 0 && number <= kLargestExact ? static_cast<uint64_t>(number) : 0;
}

std::string JsonValue::Serialize() const { return IsSet() ? simdjson::minify(*element_) : ""; }

JsonLine::JsonLine(absl::string_view line) {
  line = absl::StripAsciiWhitespace(StripBom(line));
  if (!absl::StartsWith(line, "{") || !absl::EndsWith(line, "}")) return;
  if (!Parse(line)) Parse(Repair(line));
}

bool JsonLine::Parse(absl::string_view text) {
  simdjson::dom::element root;
  if (parser_.parse(text.data(), text.size()).get(root) != simdjson::SUCCESS) return false;
  root_ = JsonValue(root);
  return true;
}

}  // namespace perch
