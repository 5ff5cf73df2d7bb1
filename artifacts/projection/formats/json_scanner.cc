#include "artifacts/projection/formats/json_scanner.h"

#include <algorithm>
#include <utility>

#include "artifacts/projection/formats/lines.h"
#include "base/text.h"

namespace perch::formats {
namespace {

using Type = JsonToken::Type;

bool EndsValue(char c) {
  return c == ',' || c == '}' || c == ']' || c == '\n' || c == '\r' || c == '\x1b';
}

}  // namespace

void JsonScanner::Feed(absl::string_view bytes) {
  bytes_ = bytes;
  position_ = bytes.size() - StripBom(bytes).size();
}

void JsonScanner::Restart(size_t position) {
  position_ = position;
  expects_value_ = in_string_ = in_escape_ = false;
}

JsonToken JsonScanner::Next() {
  if (in_string_ && position_ < bytes_.size()) return ReadString(position_, position_);
  for (size_t at = position_; at < bytes_.size(); ++at) {
    switch (bytes_[at]) {
      case ' ':
      case '\n':
      case '\r':
      case '\t':
        break;
      case ',':
      case ':':
        expects_value_ = true;
        break;
      case '\x1b':  // A colour, as jq prints them.
        while (at + 1 < bytes_.size() && !IsLetter(bytes_[at])) ++at;
        break;
      case '{':
      case '[': {
        position_ = at + 1;
        const bool expected = std::exchange(expects_value_, true);
        return {bytes_[at] == '{' ? Type::kOpenObject : Type::kOpenList, at, position_, "",
                !expected && (at == 0 || bytes_[at - 1] == '\n')};
      }
      case '}':
      case ']':
        position_ = at + 1;
        expects_value_ = false;
        return {Type::kClose, at, position_};
      case '"':
        return ReadString(at, at + 1);
      default:
        position_ = at;
        return ReadBare();
    }
  }
  position_ = bytes_.size();
  return {};
}

void JsonScanner::SkipBrackets(uint64_t& depth) {
  size_t at = position_;
  uint64_t open = depth;
  for (; open > 0 && at < bytes_.size(); ++at) {
    const char c = bytes_[at];
    if (c == '[' || c == '{') {
      ++open;
    } else if (c == ']' || c == '}') {
      --open;
    } else {
      break;
    }
  }
  if (at > position_) expects_value_ = bytes_[at - 1] == '[' || bytes_[at - 1] == '{';
  position_ = at;
  depth = open;
}

JsonToken JsonScanner::ReadString(size_t begin, size_t text_begin) {
  const char* const bytes = bytes_.data();
  const size_t size = bytes_.size();
  size_t at = text_begin + (in_escape_ ? 1 : 0);
  // No string has a line feed in it, so one that does was cut short there.
  while (at < size) {
    at = FindByte(bytes_, at, [](auto c) { return (c == '"') | (c == '\n') | (c == '\\'); });
    if (at == size || bytes[at] != '\\') break;
    at += 2;
  }
  in_string_ = at >= size;
  in_escape_ = at > size;
  expects_value_ = false;
  at = std::min(at, size);
  position_ = at < size && bytes[at] == '"' ? at + 1 : at;

  size_t next = position_;
  while (next < size && (bytes[next] == ' ' || bytes[next] == '\x1b')) {
    if (bytes[next++] == ' ') continue;
    while (next < size && !IsLetter(bytes[next])) ++next;
    if (next < size) ++next;
  }
  return {next < size && bytes[next] == ':' ? Type::kKey : Type::kString, begin, position_,
          absl::string_view(bytes + text_begin, at - text_begin)};
}

JsonToken JsonScanner::ReadBare() {
  const size_t begin = position_;
  const absl::string_view rest = bytes_.substr(begin);
  expects_value_ = false;
  size_t length = CountLeading(rest, [](char c) {
    return IsDigit(c) || c == '.' || c == '-' || c == '+' || (c | 32) == 'e';
  });
  if (length == 0) length = CountLeading(rest, IsLetter);
  const absl::string_view word = rest.substr(0, length);
  const bool is_literal =
      length > 0 && (IsDigit(word.back()) || IsAnyOf(word, {"true", "false", "null", "NaN"}));
  const size_t next = length + Indent(rest.substr(length));
  if (is_literal && (next == rest.size() || EndsValue(rest[next]))) {
    position_ += length;
    return {Type::kLiteral, begin, position_, word};
  }
  // In a long line, what follows a word that a window cut in two is still JSON.
  const bool was_cut =
      begin == 0 && length < 8 && length > 0 && length < rest.size() && EndsValue(rest[length]);
  const absl::string_view stray = was_cut ? word : rest.substr(0, rest.find('\n'));
  position_ += stray.size();
  return {was_cut ? Type::kLiteral : Type::kStray, begin, position_, stray};
}

}  // namespace perch::formats
