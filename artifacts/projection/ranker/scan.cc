#include "artifacts/projection/ranker/scan.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "artifacts/projection/bytes.h"
#include "artifacts/projection/ranker/words.h"

namespace perch::ranker {
namespace {

uint64_t Mix(uint64_t hash, uint64_t key) { return std::rotl(hash, 23) * 0x2545f4914f6cdd1d + key; }

// The traits of a word of an error class, given what stands around it.
Traits ErrorWordInContext(const Word& word, Traits traits) {
  const char* const before = word.begin - 1;
  const char* const after = word.begin + word.size;
  const auto joins = [](char c) { return c == '/' || c == '_' || c == '-' || c == '\\'; };
  if (joins(*before) || joins(*after) || (*before == '.' && before[-1] != '.') ||
      (*after == '.' && absl::ascii_isalpha(after[1]))) {
    return AnyOf(kErrorInName);
  }
  if (*after == ':' || *after == '=') {
    const char* const number = after + (after[1] == ' ' ? 2 : 1);
    if (*number == '0' && !absl::ascii_isalnum(number[1])) return AnyOf(kZeroErrors);
  }
  if (*before == ' ' && IsDigit(before[-1]) && !IsUpper(word.begin[1]) && *after != ':') {
    if (before[-1] == '0' && !IsDigit(before[-2])) return AnyOf(kZeroErrors);
    traits |= AnyOf(kCountedError);
  }
  if (traits & AnyOf(kErrWord)) return traits;
  if (*after == ':' || *after == ']' || *after == '[') traits |= AnyOf(kLabelledError);
  if (IsUpper(word.begin[1])) traits |= AnyOf(kShoutedError);
  return traits;
}

Traits TraitsOfWord(const Word& word, const Vocabulary& vocabulary) {
  const char* const end = word.begin + word.size;
  Traits traits = vocabulary.Find(word.key);
  if (traits & kErrorWords) return ErrorWordInContext(word, traits);
  const uint64_t ending = LoadEight(end - 8);
  if (ending == LoadEight("xception") || ending >> 24 == LoadEight("   Error") >> 24) {
    traits |= *end == '.' || *end == '/' ? AnyOf(kErrorInName) : AnyOf(kTypedError);
  }
  // As in "main.c:12" and "main.ts(12,5)".
  if ((*end == ':' || *end == '(') && word.begin[-1] == '.' && IsDigit(end[1]) && !word.has_digit) {
    traits |= AnyOf(kLocation);
  }
  return traits;
}

// Scripts without spaces are looked up by one and two characters at each position.
Traits ScanWideCharacters(absl::string_view text, const Vocabulary& vocabulary, uint64_t& shape) {
  Traits traits = 0;
  uint64_t previous = 0;
  for (size_t i = 0; i + 2 < text.size(); ++i) {
    const auto byte = [&](size_t k) -> uint64_t { return static_cast<uint8_t>(text[i + k]); };
    if (byte(0) < 0xc0) continue;
    const uint64_t character = byte(0) | byte(1) << 8 | (byte(0) < 0xe0 ? 0 : byte(2) << 16);
    // Arrows, boxes and bars draw a line, and do not change its shape.
    if (byte(0) == 0xe2) {
      traits |= vocabulary.Find(character);
    } else {
      traits |= vocabulary.Find(previous | character << 24);
      shape = Mix(shape, character);
    }
    previous = character;
  }
  const bool labelled = (traits & AnyOf(kErrorWord, kFailWord, kExceptionWord)) != 0;
  return traits | (labelled ? AnyOf(kLabelledError) : 0);
}

// The lines with which shells and CI services begin and end a step.
Traits StepBoundary(absl::string_view body) {
  switch (body.front()) {
    case '$':
      return absl::StartsWith(body, "$ ") ? AnyOf(kCommand) : 0;
    case '#':
      if (absl::StartsWith(body, "##[group]Run ")) return AnyOf(kCommand);
      if (absl::StartsWith(body, "##[error]Process completed")) return AnyOf(kStepFailed);
      return 0;
    case 'T':
      if (!absl::StartsWith(body, "The command ")) return 0;
      if (absl::EndsWith(body, "exited with 0.")) return AnyOf(kStepPassed);
      return absl::StrContains(body, "exited with ") ? AnyOf(kStepFailed) : 0;
    case 'D':
      return absl::StartsWith(body, "Done. Your build ") ? AnyOf(kJobEnd) : 0;
    case 'P':
      return absl::StartsWith(body, "Post job cleanup") ? AnyOf(kJobEnd) : 0;
    default:
      return 0;
  }
}

// Headings: "2) name" and "=====".
Traits Heading(absl::string_view text) {
  if (text.size() < 4) return 0;
  if (IsDigit(text[0])) {
    const size_t end = IsDigit(text[1]) ? 2 : 1;
    return (text[end] == ')' || text[end] == '.') && text[end + 1] == ' ' ? AnyOf(kNumberedItem)
                                                                          : 0;
  }
  return text[0] == text[1] && text[0] == text[2] && absl::ascii_ispunct(text[0]) ? AnyOf(kRule)
                                                                                  : 0;
}

Entry ScanLine(const Line& line, const Vocabulary& vocabulary, WordSplitter& splitter,
               Tally& word_counts) {
  Traits traits = 0;
  uint64_t shape = 0;
  uint64_t opening = 0;
  int words = 0;
  const bool ascii = splitter.Split(line.body, [&](const Word& word) {
    const Traits own = TraitsOfWord(word, vocabulary);
    traits |= own;
    if (own & kErrorWords & ~AnyOf(kErrWord)) {
      if (words < 2 || IsUpper(*word.begin)) traits |= AnyOf(kProminentError);
    }
    word_counts.Add(HashBits(word.key + word.size, Tally::kBits));
    // Without a branch, which nothing could predict.
    shape ^= (shape ^ Mix(shape, word.key)) & (uint64_t{word.has_digit} - 1);
    words += !word.has_digit;
    opening = words <= 2 ? shape : opening;
  });
  if (!ascii) {
    traits |= ScanWideCharacters(line.body.substr(0, WordSplitter::kMaxBytes), vocabulary, shape);
  }
  // A command's words, and those of its exit line, say nothing about what went wrong.
  if (const Traits boundary = StepBoundary(line.body)) traits = boundary;
  traits |= Heading(absl::StripLeadingAsciiWhitespace(line.body));
  if (line.red) traits |= AnyOf(kRed);
  if (line.green) traits |= AnyOf(kGreen);
  if (line.yellow) traits |= AnyOf(kYellow);
  if (line.body.front() != ' ' && line.body.front() != '\t') traits |= AnyOf(kUnindented);
  return {.traits = traits,
          .shape = HashBits(shape, Tally::kBits),
          .opening = HashBits(opening, Tally::kBits)};
}

bool IsBlank(absl::string_view text) {
  return std::all_of(text.rbegin(), text.rend(), [](char c) { return c == ' ' || c == '\t'; });
}

// What CI services print to fold and time their logs, and do not show.
bool IsMarkup(absl::string_view text) {
  return absl::StartsWith(text, "travis_time:") || absl::StartsWith(text, "travis_fold:") ||
         text == "##[endgroup]";
}

}  // namespace

Scan ScanWindow(const Window& window) {
  const Vocabulary& vocabulary = Vocabulary::Get();
  WordSplitter splitter;
  Scan scan;
  scan.entries.reserve(window.lines.size());
  for (uint32_t i = 0; i < window.lines.size(); ++i) {
    if (IsBlank(window.lines[i].body) || IsMarkup(window.lines[i].body)) continue;
    Entry entry = ScanLine(window.lines[i], vocabulary, splitter, scan.words);
    entry.line = i;
    entry.earlier = scan.shapes.Add(entry.shape);
    scan.openings.Add(entry.opening);
    if (!scan.entries.empty() && scan.entries.back().line + 1 != i) {
      scan.entries.back().traits |= AnyOf(kBeforeBlank);
      entry.traits |= AnyOf(kAfterBlank);
    }
    scan.entries.push_back(entry);
  }
  for (Entry& entry : scan.entries) {
    const uint32_t count = scan.shapes[entry.shape];
    if (count == 1) entry.traits |= AnyOf(kUnique);
    if (entry.has(kErrorWords) && (entry.earlier == 0 || entry.earlier + 1 == count)) {
      entry.traits |= AnyOf(kNovelError);
    }
  }
  if (!scan.entries.empty()) {
    const uint64_t bytes_after = window.text_size - window.offset - window.raw.size();
    scan.entries_after = bytes_after / (window.raw.size() / scan.entries.size());
  }
  return scan;
}

}  // namespace perch::ranker
