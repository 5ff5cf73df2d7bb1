#include "artifacts/projection/engine/query.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "artifacts/projection/engine/lines.h"

namespace perch {
namespace {

constexpr size_t kMostTerms = 12;
constexpr size_t kLongestTerm = 200;
constexpr size_t kStretchBytes = 240;
// The value of the only place that has a word. It outbids whatever a projector is sure of.
constexpr float kOnlyMatchValue = 12;
constexpr size_t kNeighbourLines = 3;
constexpr absl::string_view kStopWords =
    " a about an and any are as at be by did do does for from has have how i in is it me of on or"
    " show that the there this to was were what when where which who why with ";

struct Hit {
  uint32_t at = 0;
  uint32_t line = 0;
  uint32_t term = 0;
};

bool IsWordByte(char byte) {
  return absl::ascii_isalnum(byte) || byte == '_' || (byte & 0x80) != 0;
}

struct OutsideWords {
  static absl::string_view Find(absl::string_view text, size_t at) {
    while (at < text.size() && IsWordByte(text[at])) ++at;
    return text.substr(std::min(at, text.size()), 1);
  }
};

// The phrase, then its parts between blanks, then their words: "a.cc:12" is rarer than "12".
std::vector<std::string> TermsOf(absl::string_view query) {
  const std::string phrase = absl::AsciiStrToLower(absl::StripAsciiWhitespace(query));
  std::vector<std::string> terms;
  const auto add = [&terms](absl::string_view term) {
    while (!term.empty() && !IsWordByte(term.front())) term.remove_prefix(1);
    while (!term.empty() && !IsWordByte(term.back())) term.remove_suffix(1);
    if (term.empty() || term.size() > kLongestTerm || terms.size() == kMostTerms) return;
    if (!terms.empty() && absl::StrContains(kStopWords, absl::StrCat(" ", term, " "))) return;
    if (std::find(terms.begin(), terms.end(), term) == terms.end()) terms.emplace_back(term);
  };
  add(phrase);
  for (const absl::string_view part : absl::StrSplit(phrase, absl::ByAnyChar(" \t\r\n"))) add(part);
  for (const absl::string_view word : absl::StrSplit(phrase, OutsideWords())) {
    if (word.size() > 2) add(word);
  }
  if (terms.empty() && !phrase.empty()) terms.push_back(phrase.substr(0, kLongestTerm));
  return terms;
}

// The next `term` in `text`. A short word or a number must not be part of a longer one.
size_t FindTerm(absl::string_view text, absl::string_view term, size_t at) {
  const auto continues = [text](size_t outside, char inside) {
    return outside < text.size() &&
           (absl::ascii_isdigit(inside)
                ? absl::ascii_isdigit(text[outside])
                : absl::ascii_isalpha(inside) && absl::ascii_isalpha(text[outside]));
  };
  const size_t last = term.find_last_not_of("0123456789");
  const bool ends_in_number = last == absl::string_view::npos || !IsWordByte(term[last]);
  const bool may_be_part = term.size() > 3 && !ends_in_number;
  for (; at < text.size(); ++at) {
    const void* found = memmem(text.data() + at, text.size() - at, term.data(), term.size());
    if (found == nullptr) break;
    at = static_cast<const char*>(found) - text.data();
    if (may_be_part ||
        !(continues(at - 1, term.front()) || continues(at + term.size(), term.back()))) {
      return at;
    }
  }
  return text.size();
}

void PickWithSurroundings(const Window& window, const Hit& hit, float value,
                          std::vector<Pick>& picks) {
  const size_t fair_bytes = FairLineBytes(window.budget);
  const Line& line = window.lines[hit.line];
  if (line.end - line.begin > fair_bytes) {
    size_t size = std::min(kStretchBytes, fair_bytes);
    for (const float share : {1.0F, 0.3F}) {
      picks.push_back(PieceAround(window.raw, line, hit.at, size / 3, size - size / 3));
      picks.back().value = value * share;
      size *= 3;
    }
    return;
  }
  picks.push_back({line.begin, line.end, value});
  for (size_t distance = 1; distance <= kNeighbourLines; ++distance) {
    const float share = 0.1F / distance;
    if (hit.line + distance < window.lines.size()) {
      picks.push_back({line.begin, window.lines[hit.line + distance].end, value * share});
    }
    if (hit.line >= distance) {
      picks.push_back({window.lines[hit.line - distance].begin, line.end, value * share * 0.7F});
    }
  }
}

}  // namespace

Query::Query(absl::string_view query) {
  for (std::string& term : TermsOf(query)) terms_.push_back({.text = std::move(term)});
}

void Query::Choose(const Window& window, std::vector<Pick>& picks) {
  if (terms_.empty()) return;
  lower_case_.resize(window.raw.size());
  std::transform(window.raw.begin(), window.raw.end(), lower_case_.begin(), [](char byte) {
    return static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
  });
  places_ += std::max(window.lines.size(), window.raw.size() / kStretchBytes);

  const size_t fair_bytes = FairLineBytes(window.budget);
  const auto place_end = [&](const Hit& hit) -> size_t {
    const Line& line = window.lines[hit.line];
    if (line.end - line.begin <= fair_bytes) return line.end;
    return std::min<size_t>(line.end, hit.at + std::min(kStretchBytes, fair_bytes) / 2 + 1);
  };
  std::vector<Hit> hits;
  for (uint32_t term = 0; term < terms_.size(); ++term) {
    const size_t earlier = hits.size();
    uint32_t line = 0;
    for (size_t at = 0; (at = FindTerm(lower_case_, terms_[term].text, at)) < window.raw.size();) {
      while (window.lines[line].end <= at) ++line;
      hits.push_back({static_cast<uint32_t>(at), line, term});
      at = place_end(hits.back());
    }
    terms_[term].places += hits.size() - earlier;
    std::inplace_merge(hits.begin(), hits.begin() + earlier, hits.end(),
                       [](const Hit& a, const Hit& b) { return a.at < b.at; });
  }

  for (auto hit = hits.begin(); hit != hits.end();) {
    const Hit& first = *hit;
    // How many places would have all of these words, if words fell independently.
    double by_chance = places_;
    double rarest = places_;
    for (const size_t end = place_end(first); hit != hits.end() && hit->at < end; ++hit) {
      const double places = terms_[hit->term].places;
      by_chance *= std::min(1.0, places / places_);
      rarest = std::min(rarest, places);
    }
    // Words that belong together do not fall independently, so the truth is between the two.
    const double rivals = std::sqrt(rarest * std::max(by_chance, 0.1));
    PickWithSurroundings(window, first, kOnlyMatchValue / std::pow(rivals, 0.7), picks);
  }
}

}  // namespace perch
