#include "executors/agents/json_line.h"

#include <algorithm>
// Compiled in, because a shared JSON library would double the time that a keeper takes to start.
#include <boost/json/src.hpp>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"

namespace perch {
namespace {

// Far above any field that a parser reads.
constexpr int kRepairedDepth = 256;
// The length of "\uXXXX".
constexpr size_t kEscapeBytes = 6;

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

// Rewrites the tokens that the parser refuses. Whether the result is JSON is still its decision.
std::string Repair(absl::string_view rest) {
  std::string out;
  out.reserve(rest.size());
  int depth = 0;
  size_t start_of_too_deep = 0;
  while (!rest.empty()) {
    const char next = rest.front();
    if (next == '"') {
      MoveString(rest, out);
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

}  // namespace

JsonValue JsonValue::operator[](absl::string_view key) const {
  if (!IsSet() || !value_->is_object()) return {};
  return JsonValue(value_->get_object().if_contains({key.data(), key.size()}));
}

std::vector<JsonValue> JsonValue::Items() const {
  std::vector<JsonValue> items;
  if (!IsSet() || !value_->is_array()) return items;
  for (const boost::json::value& item : value_->get_array()) items.emplace_back(&item);
  return items;
}

std::vector<std::pair<absl::string_view, JsonValue>> JsonValue::Members() const {
  std::vector<std::pair<absl::string_view, JsonValue>> members;
  if (!IsSet() || !value_->is_object()) return members;
  for (const auto& member : value_->get_object()) {
    members.emplace_back(absl::string_view(member.key().data(), member.key().size()),
                         JsonValue(&member.value()));
  }
  return members;
}

bool JsonValue::IsSet() const { return value_ != nullptr && !value_->is_null(); }

bool JsonValue::IsTrue() const { return IsSet() && value_->is_bool() && value_->get_bool(); }

bool JsonValue::IsFalse() const { return IsSet() && value_->is_bool() && !value_->get_bool(); }

absl::string_view JsonValue::Text() const {
  if (!IsSet() || !value_->is_string()) return "";
  return {value_->get_string().data(), value_->get_string().size()};
}

std::optional<int32_t> JsonValue::Int32() const {
  if (!IsSet() || !value_->is_int64() || !std::in_range<int32_t>(value_->get_int64())) {
    return std::nullopt;
  }
  return static_cast<int32_t>(value_->get_int64());
}

uint64_t JsonValue::Count() const {
  constexpr double kLargestExact = uint64_t{1} << std::numeric_limits<double>::digits;
  const double number = IsSet() && value_->is_number() ? value_->to_number<double>() : 0;
  return number > 0 && number <= kLargestExact ? static_cast<uint64_t>(number) : 0;
}

std::string JsonValue::Serialize() const { return IsSet() ? boost::json::serialize(*value_) : ""; }

JsonLine::JsonLine(absl::string_view line) {
  line = absl::StripAsciiWhitespace(StripBom(line));
  if (!absl::StartsWith(line, "{") || !absl::EndsWith(line, "}")) return;
  if (!Parse(line)) Parse(Repair(line));
}

JsonLine::~JsonLine() = default;

bool JsonLine::Parse(absl::string_view text) {
  boost::json::parse_options options;
  options.max_depth = kRepairedDepth;
  boost::system::error_code error;
  boost::json::value root = boost::json::parse({text.data(), text.size()}, error, {}, options);
  if (!error) root_ = std::make_unique<boost::json::value>(std::move(root));
  return !error;
}

}  // namespace perch
