// Small things that every projector does with lines.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "absl/strings/match.h"
#include "artifacts/projection/bytes.h"
#include "artifacts/projection/window.h"

namespace perch::formats {

inline bool IsBlank(char c) { return c == ' ' || c == '\t'; }
inline bool IsNameByte(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }

// How many bytes at the start of `text` pass `test`.
template <typename Test>
size_t CountLeading(absl::string_view text, Test test) {
  size_t count = 0;
  while (count < text.size() && test(text[count])) ++count;
  return count;
}

inline size_t Indent(absl::string_view text) { return CountLeading(text, IsBlank); }

inline absl::string_view Trim(absl::string_view text) {
  text.remove_prefix(Indent(text));
  while (!text.empty() && IsBlank(text.back())) text.remove_suffix(1);
  return text;
}

using Words = std::initializer_list<absl::string_view>;

inline bool StartsWithAny(absl::string_view text, Words starts) {
  return !text.empty() && std::ranges::any_of(starts, [&](absl::string_view start) {
    return text[0] == start[0] && absl::StartsWith(text, start);
  });
}
inline bool EndsWithAny(absl::string_view text, Words ends) {
  return std::ranges::any_of(ends,
                             [&](absl::string_view end) { return absl::EndsWith(text, end); });
}
inline bool ContainsAny(absl::string_view text, Words parts) {
  return std::ranges::any_of(parts,
                             [&](absl::string_view part) { return absl::StrContains(text, part); });
}
inline bool IsAnyOf(absl::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}

// The same in every process, unlike absl::Hash, so that projections are too.
uint64_t Fingerprint(absl::string_view text, uint64_t seed = 0);

// The `n`th of many like things is worth this much of the first: half, at `half_life`.
inline float Fading(size_t n, float half_life) { return half_life / (half_life + n); }

// About what it costs to show `bytes` apart from other picks: they need a marker too.
inline float Cost(size_t bytes) { return static_cast<float>(bytes) + 24; }

// Raises the value of line `label`, such as a file's name, until it is taken before a pick of
// `value` and `bytes` that would mean little without it.
inline void RaiseLabel(const Window& window, size_t label, float value, size_t bytes,
                       std::vector<float>& values) {
  if (label >= values.size()) return;
  values[label] =
      std::max(values[label], 1.1F * value * Cost(window.lines[label].text.size()) / Cost(bytes));
}

// The text of line `index`, without a byte order mark.
absl::string_view TextOf(const Window& window, size_t index);

// Up to a few thousand lines that are not blank, from all over the window, its ends included.
std::vector<absl::string_view> SampleLines(const Window& window);

// Whether `lines` have timestamps, diagnostics or test verdicts in them, as programs' output has.
bool LooksLikeLog(const std::vector<absl::string_view>& lines);

// Picks `begin` up to `end`, moved back to where characters start.
void PickBytes(const Window& window, size_t begin, size_t end, float value,
               std::vector<Pick>& picks);

// Picks one line, or the start of one that is very long.
void PickLine(const Window& window, size_t index, float value, std::vector<Pick>& picks);

// Picks each line at its value. In a large window, only the best.
void PickLines(const Window& window, const std::vector<float>& values, std::vector<Pick>& picks);

}  // namespace perch::formats
