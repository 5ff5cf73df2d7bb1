// The promises of an excerpt, checked from its text. For the property tests and the fuzzer.
#pragma once

#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "artifacts/projection/excerpt.h"
#include "base/text.h"

namespace perch {

// Whether `shown`, masks and line breaks aside, is `plain` with at most `most` characters left out.
inline bool IsThinningOf(const std::string& shown, absl::string_view plain, size_t most) {
  const auto characters = [](absl::string_view text) -> size_t {
    return std::ranges::count_if(text, [](char c) { return c != '\n' && (c & 0xc0) != 0x80; });
  };
  size_t at = 0;
  for (const char byte : absl::StrReplaceAll(shown, {{"[masked]", ""}, {"\n", ""}})) {
    at = plain.find(byte, at);
    if (at++ == absl::string_view::npos) return false;
  }
  return absl::StrContains(shown, "[masked]") || characters(shown) + most >= characters(plain);
}

// Whether `shown` is `raw` without its control codes and with masks over parts of it. A line break
// may stand for a carriage return or NUL, and one may be added before a marker. A backspace may
// take a character with it.
inline bool IsRenderingOf(std::string shown, absl::string_view raw, bool masked,
                          bool before_marker) {
  std::string plain = StripControlCodes(raw);
  if (const size_t backspaces = std::ranges::count(raw, '\b'); backspaces > 0) {
    return IsThinningOf(shown, plain, backspaces);
  }
  if (absl::StrContains(raw, '\r') || absl::StrContains(raw, '\0')) {
    std::erase(shown, '\n');
    std::erase(plain, '\n');
  } else if (before_marker && !absl::EndsWith(plain, "\n") && absl::EndsWith(shown, "\n")) {
    shown.pop_back();
  }
  if (!masked || shown == plain) return shown == plain;
  const std::vector<absl::string_view> parts = absl::StrSplit(shown, "[masked]");
  absl::string_view rest = plain;
  if (!absl::ConsumePrefix(&rest, parts.front()) || !absl::ConsumeSuffix(&rest, parts.back()))
    return false;
  for (size_t i = 1; i + 1 < parts.size(); ++i) {
    const size_t at = rest.find(parts[i]);
    if (at == absl::string_view::npos) return false;
    rest.remove_prefix(at + parts[i].size());
  }
  return true;
}

// The first promise that `excerpt` breaks, or nothing.
inline std::string FaultOf(absl::string_view input, const ExcerptRequest& request,
                           const Excerpt& excerpt) {
  if (excerpt.text.size() > request.budget) return "over the budget";
  if (!IsValidUtf8(excerpt.text)) return "not UTF-8";
  if (StripControlCodes(excerpt.text) != excerpt.text) return "a control code is left";
  // Markers cannot be told from an input that has some of its own.
  static const LazyRE2 kLikeMarker = {R"(\[… |\[\d+\+? file)"};
  if (RE2::PartialMatch(StripControlCodes(input), *kLikeMarker)) return "";

  std::vector<size_t> line_starts = {0};
  for (size_t at = 1; at <= input.size(); ++at) {
    if (input[at - 1] == '\n' || at == input.size()) line_starts.push_back(at);
  }
  static const LazyRE2 kMarker = {R"((?s)(.*?)\[… ([^\n]*?)--(lines|bytes) (\d+)-(\d+)\]\n)"};
  re2::StringPiece rest(excerpt.text);
  std::vector<Span> spans;
  for (size_t at = 0;;) {
    std::string shown, command, unit;
    size_t first = 0, last = 0;
    const bool has_marker = RE2::Consume(&rest, *kMarker, &shown, &command, &unit, &first, &last);
    Span gap = {input.size(), input.size()};
    if (has_marker) {
      if (command != (at == 0 ? request.fetch_command + " " : "")) return "a misplaced command";
      if (!shown.empty() && shown.back() != '\n') return "a marker shares its line";
      if (first > last || last >= (unit == "bytes" ? input.size() : line_starts.size()) ||
          (unit == "lines" && first == 0)) {
        return "a range outside the input";
      }
      gap =
          unit == "bytes" ? Span{first, last + 1} : Span{line_starts[first - 1], line_starts[last]};
      if (at != 0 && gap.begin <= at) return "gaps touch or overlap";
      static const LazyRE2 kFileList = {R"(\[\d+\+? files?(?:: [^\n]*)?\]\n)"};
      if (excerpt.format == "diff") RE2::Consume(&rest, *kFileList);
    } else {
      shown.assign(rest.data(), rest.size());
    }
    if (!IsRenderingOf(shown, input.substr(at, gap.begin - at), excerpt.masked, has_marker)) {
      return absl::StrCat("bytes ", at, " up to ", gap.begin, " are shown as: ", shown);
    }
    if (gap.begin > at) spans.push_back({at, gap.begin});
    if (!has_marker) break;
    at = gap.end;
  }
  const auto same = [](Span a, Span b) { return a.begin == b.begin && a.end == b.end; };
  return std::ranges::equal(spans, excerpt.shown, same) ? "" : "`shown` differs from the markers";
}

}  // namespace perch
