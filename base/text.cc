#include "base/text.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace perch {
namespace {

constexpr char kEscape = '\x1b';
constexpr absl::string_view kReplacement = "\xef\xbf\xbd";

bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

// The length of the character that starts the non-empty `bytes`, or 0 if it is not valid.
size_t CharacterLength(absl::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (bytes.size() < length) return 0;
  if (!std::all_of(bytes.begin() + 1, bytes.begin() + length, IsContinuation)) return 0;
  const auto second = static_cast<uint8_t>(bytes[1]);
  const bool overlong = (lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90);
  const bool surrogate = lead == 0xed && second > 0x9f;
  const bool too_large = lead == 0xf4 && second > 0x8f;
  return overlong || surrogate || too_large ? 0 : length;
}

bool IsControl(absl::string_view character) {
  const auto lead = static_cast<uint8_t>(character[0]);
  if (lead == 0xc2) return static_cast<uint8_t>(character[1]) < 0xa0;
  return (lead < 0x20 && lead != '\n' && lead != '\t') || lead == 0x7f;
}

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t cost = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j - 1]) ? 0 : 1;
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + cost});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

}  // namespace

size_t ValidUtf8Prefix(absl::string_view bytes) {
  constexpr uint64_t kHighBits = 0x8080808080808080;
  size_t at = 0;
  while (at < bytes.size()) {
    uint64_t word = kHighBits;
    if (at + sizeof word <= bytes.size()) std::memcpy(&word, bytes.data() + at, sizeof word);
    const size_t length = (word & kHighBits) == 0 ? sizeof word : CharacterLength(bytes.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

std::string ToValidUtf8(absl::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = ValidUtf8Prefix(bytes);
    text.append(bytes.data(), valid);
    if (valid == bytes.size()) return text;
    absl::StrAppend(&text, kReplacement);
    bytes.remove_prefix(valid + 1);
  }
}

absl::string_view Utf8Head(absl::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  size_t end = max_bytes;
  while (end > 0 && max_bytes - end < 3 && IsContinuation(text[end])) --end;
  return text.substr(0, end);
}

absl::string_view Utf8Tail(absl::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  text.remove_prefix(text.size() - max_bytes);
  for (int skipped = 0; skipped < 3 && !text.empty() && IsContinuation(text[0]); ++skipped) {
    text.remove_prefix(1);
  }
  return text;
}

size_t EscapeSequenceLength(absl::string_view bytes) {
  const auto within = [bytes](size_t at, char low, char high) {
    return at < bytes.size() && bytes[at] >= low && bytes[at] <= high;
  };
  size_t at = 1;
  if (within(at, '[', '[')) {
    for (++at; within(at, ' ', '?');) ++at;
    return within(at, '@', '~') ? at + 1 : at;
  }
  if (at < bytes.size() && absl::string_view("]PX^_").find(bytes[at]) != absl::string_view::npos) {
    const size_t end = bytes.find_first_of("\a\x1b\n", at);
    if (end == absl::string_view::npos || bytes[end] == '\n') return 2;
    return bytes[end] == '\a' ? end + 1 : end;
  }
  while (within(at, ' ', '/')) ++at;
  return within(at, '0', '~') ? at + 1 : at;
}

std::string StripControlCodes(absl::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    size_t length = CharacterLength(bytes);
    if (length == 0) {
      absl::StrAppend(&text, kReplacement);
      length = 1;
    } else if (bytes[0] == kEscape) {
      length = EscapeSequenceLength(bytes);
    } else if (!IsControl(bytes)) {
      text.append(bytes.data(), length);
    }
    bytes.remove_prefix(length);
  }
  return text;
}

std::string OneLine(absl::string_view bytes, size_t max_bytes) {
  constexpr absl::string_view kEllipsis = "…";
  std::string line = StripControlCodes(bytes);
  std::replace_if(line.begin(), line.end(), absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&line);
  if (line.size() <= max_bytes) return line;
  if (max_bytes < kEllipsis.size()) return "";
  return absl::StrCat(Utf8Head(line, max_bytes - kEllipsis.size()), kEllipsis);
}

absl::string_view StripBom(absl::string_view text) {
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

std::string NearestMatch(absl::string_view word, const std::vector<std::string>& candidates) {
  const auto nearest =
      std::min_element(candidates.begin(), candidates.end(), [word](const auto& a, const auto& b) {
        return EditDistance(word, a) < EditDistance(word, b);
      });
  return nearest == candidates.end() ? "" : *nearest;
}

}  // namespace perch
