#include "policy/style/filler.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace perch {
namespace {

using Words = std::vector<absl::string_view>;
constexpr size_t kNone = absl::string_view::npos;

// Each list has a blank on both sides of every word.
constexpr char kPadding[] = " actually certainly definitely honestly obviously really simply ";
// Anywhere else these can mean "nearly", or be a name.
constexpr char kOpeningPadding[] = " basically, essentially, kindly please ";
constexpr char kNegations[] = " cannot hardly neither never no nor not nothing without ";
// "just" often means "only" or "exactly", so it goes only between these two lists.
constexpr char kBeforeIdleJust[] = " can could should to will ";
constexpr char kAfterMeaningfulJust[] =
    " a about after an as because before enough for in like now one that the these this those two ";
// "a" and "an" may be names or words of another language, and "a few" is not "few".
constexpr char kBeforeArticleA[] =
    " add as be by create creates for from has have in into is make of on return returns run to "
    "use uses with write ";
constexpr char kAfterMeaningfulArticle[] =
    " and are as b bit by couple equals few for from has if in into is little lot most number of "
    "on or then to was when while with ";

// These go from the start of a sentence. One that is the start of another comes after it.
constexpr std::array kOpeners = {"it is important to note that",
                                 "it is worth noting that",
                                 "it should be noted that",
                                 "please note that",
                                 "as a matter of fact,",
                                 "needless to say,",
                                 "to be honest,",
                                 "of course,",
                                 "of course!",
                                 "great question!",
                                 "happy to help!",
                                 "certainly!",
                                 "sure,",
                                 "sure!"};

bool IsAmong(absl::string_view word, absl::string_view list) {
  if (word.empty() || word.size() > list.size()) return false;
  return absl::StrContains(list, " " + absl::AsciiStrToLower(word) + " ");
}

bool IsNegation(absl::string_view word) {
  // One word can come before many that are dropped, so the work on it is bounded.
  word.remove_prefix(word.size() - std::min<size_t>(word.size(), 32));
  while (!word.empty() && absl::ascii_ispunct(word.front())) word.remove_prefix(1);
  while (!word.empty() && absl::ascii_ispunct(word.back())) word.remove_suffix(1);
  return IsAmong(word, kNegations) || absl::EndsWithIgnoreCase(word, "n't") ||
         absl::EndsWithIgnoreCase(word, "n’t");
}

absl::string_view LeadingLetters(absl::string_view word) {
  return word.substr(0, std::ranges::find_if_not(word, absl::ascii_isalpha) - word.begin());
}

size_t RunLength(absl::string_view text) {
  return text.empty() ? 0 : std::min(text.find_first_not_of(text[0]), text.size());
}

bool IsListMarker(absl::string_view word) {
  return word == "-" || word == "*" || word == "+" ||
         (absl::ascii_isdigit(word[0]) && (word.back() == '.' || word.back() == ')'));
}

// A heading, a quotation, a table's row, a link's definition, a command, code or a diagnostic.
bool IsVerbatim(absl::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  if (line.empty() || absl::StrContains("#>$<{@/", line.front()) ||
      absl::StrContains("{};\\", line.back())) {
    return true;
  }
  return std::ranges::any_of(
      std::array{"|", "]:", " = ", " && ", "rror:", "ERROR", "arning:", "fatal:", "xception:"},
      [line](const char* sign) { return absl::StrContains(line, sign); });
}

// Follows code spans, quotations and brackets through a paragraph. One that never closes lasts to
// the paragraph's end.
class Enclosure {
 public:
  bool is_open() const { return ticks_ > 0 || brackets_ > 0 || !closer_.empty(); }

  void Read(absl::string_view word) {
    for (size_t at = 0; at < word.size(); ++at) {
      const absl::string_view rest = word.substr(at);
      if (rest[0] == '`') {
        const size_t run = RunLength(rest);
        if (ticks_ == 0 || ticks_ == run) ticks_ = run - ticks_;
        at += run - 1;
      } else if (ticks_ > 0) {
        continue;
      } else if (rest[0] == '\\') {
        ++at;
      } else if (!closer_.empty()) {
        const bool is_inside_word =
            rest.size() > closer_.size() && absl::ascii_isalpha(rest[closer_.size()]);
        if (absl::StartsWith(rest, closer_) && !is_inside_word) closer_ = {};
      } else if (rest[0] == '[' || rest[0] == '{') {
        ++brackets_;
      } else if (rest[0] == ']' || rest[0] == '}') {
        brackets_ = std::max(brackets_ - 1, 0);
      } else {
        closer_ = CloserOf(rest, at > 0 && absl::ascii_isalnum(word[at - 1]));
      }
    }
  }

 private:
  static absl::string_view CloserOf(absl::string_view rest, bool follows_letter) {
    if (rest[0] == '"') return "\"";
    if (rest[0] == '\'' && !follows_letter) return "'";
    if (absl::StartsWith(rest, "“")) return "”";
    if (absl::StartsWith(rest, "‘")) return "’";
    if (absl::StartsWith(rest, "«")) return "»";
    return {};
  }

  size_t ticks_ = 0;
  int brackets_ = 0;
  absl::string_view closer_;
};

// Takes the lines of one paragraph in order. It only ever deletes words, each with the blanks after
// it, and never a line's last.
class ParagraphTrimmer {
 public:
  explicit ParagraphTrimmer(bool drops_articles) : drops_articles_(drops_articles) {}

  void Append(absl::string_view line, std::string& out) {
    const Words words = absl::StrSplit(line, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
    const bool is_verbatim = IsVerbatim(line);
    const char* copied = line.data();
    for (size_t at = 0; at < words.size();) {
      if (const size_t count = is_verbatim || enclosure_.is_open() ? 0 : Droppable(words, at)) {
        out.append(copied, words[at].data());
        at += count;
        copied = words[at].data();
        continue;
      }
      enclosure_.Read(words[at]);
      previous_ = words[at];
      starts_sentence_ =
          absl::StrContains(".!?", previous_.back()) || (at == 0 && IsListMarker(previous_));
      ++at;
    }
    out.append(copied, line.data() + line.size());
  }

 private:
  static size_t OpenerLength(const Words& words, size_t at) {
    for (const char* opener : kOpeners) {
      size_t end = at;
      const auto matches = [&](absl::string_view word) {
        const size_t next = end++;
        return next < words.size() && absl::EqualsIgnoreCase(words[next], word);
      };
      const auto parts = absl::StrSplit(opener, ' ');
      if (std::all_of(parts.begin(), parts.end(), matches)) return end - at;
    }
    return 0;
  }

  bool IsIdle(absl::string_view word, absl::string_view next) const {
    // "Certainly not." is an answer.
    const absl::string_view next_letters = LeadingLetters(next);
    if (IsNegation(next) && next_letters.size() < next.size()) return false;
    if (starts_sentence_ && IsAmong(word, kOpeningPadding)) return true;
    if (starts_sentence_ && word.back() == ',') word.remove_suffix(1);
    if (IsAmong(word, kPadding)) {
      return !IsAmong(previous_, " a an only ") && !IsAmong(next_letters, " and much or ");
    }
    if (IsAmong(word, " just ")) {
      return IsAmong(previous_, kBeforeIdleJust) && !next_letters.empty() &&
             !IsAmong(next_letters, kAfterMeaningfulJust);
    }
    if (!drops_articles_ || IsAmong(next_letters, kAfterMeaningfulArticle)) return false;
    // Or a second pass would take the word before it for something else.
    if (IsAmong(previous_, " just ")) return false;
    if (word == "The" && absl::ascii_isupper(next[0])) return false;
    return IsAmong(word, " the ") ||
           (IsAmong(word, " a an ") && IsAmong(previous_, kBeforeArticleA));
  }

  // How many words can go from `at` on.
  size_t Droppable(const Words& words, size_t at) const {
    const absl::string_view word = words[at];
    // Capitals mark a name or an emphasis, "not really" is not "not", and a flag has a value.
    const bool has_capital =
        std::ranges::any_of(word.substr(starts_sentence_ ? 1 : 0), absl::ascii_isupper);
    if (has_capital || IsNegation(previous_) || (previous_.size() > 1 && previous_[0] == '-')) {
      return 0;
    }
    size_t count = starts_sentence_ ? OpenerLength(words, at) : 0;
    if (count == 0 && at + 1 < words.size() && IsIdle(word, words[at + 1])) count = 1;
    if (count == 0 || at + count >= words.size()) return 0;
    // Anything else could become markup at the start of a line.
    const absl::string_view next = words[at + count];
    return absl::ascii_isalpha(next[0]) || (next[0] == '`' && RunLength(next) < 3) ? count : 0;
  }

  bool drops_articles_;
  Enclosure enclosure_;
  absl::string_view previous_;
  bool starts_sentence_ = true;
};

// With its line feed.
absl::string_view TakeLine(absl::string_view& text) {
  const absl::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

// The run of backticks or tildes that starts the line, if it is long enough for a fence.
absl::string_view FenceOf(absl::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t>-*+.)0123456789"), line.size()));
  const size_t run = RunLength(line);
  return run >= 3 && (line[0] == '`' || line[0] == '~') ? line.substr(0, run) : "";
}

bool HasGapMarker(absl::string_view line) {
  return line.find("--lines ") != kNone || line.find("--bytes ") != kNone;
}

std::string Trim(absl::string_view text, bool drops_articles) {
  if (HasCjk(text)) return std::string(text);
  std::string out;
  ParagraphTrimmer trimmer(drops_articles);
  absl::string_view fence;
  while (!text.empty()) {
    const absl::string_view line = TakeLine(text);
    // The gap may hold a fence, so nothing after it is known to be prose.
    if (HasGapMarker(line)) return out.append(line.data(), line.size() + text.size());
    const absl::string_view bare = absl::StripAsciiWhitespace(line);
    if (!fence.empty()) {
      if (absl::StartsWith(bare, fence) && RunLength(bare) == bare.size()) fence = {};
    } else if (fence = FenceOf(line); !fence.empty() || bare.empty()) {
      trimmer = ParagraphTrimmer(drops_articles);
    } else if (absl::StartsWith(line, "    ") || line[0] == '\t') {
      // It may be code, or go on with a quotation.
      std::string unused;
      trimmer.Append(line, unused);
    } else {
      trimmer.Append(line, out);
      continue;
    }
    out.append(line.data(), line.size());
  }
  return out;
}

}  // namespace

bool HasCjk(absl::string_view text) {
  for (size_t at = 0; at + 2 < text.size(); ++at) {
    const auto lead = static_cast<unsigned char>(text[at]);
    if (lead < 0xe0) continue;
    const int tail = (text[at + 1] & 0x3f) << 6 | (text[at + 2] & 0x3f);
    // Of a character with four bytes, the first three tell the block.
    const int code = lead < 0xf0 ? (lead & 0xf) << 12 | tail : (lead & 7) << 18 | tail << 6;
    const auto within = [code](int first, int last) { return code >= first && code <= last; };
    if (within(0x1100, 0x11ff) || within(0x2e80, 0x9fff) || within(0xac00, 0xd7ff) ||
        within(0xf900, 0xfaff) || within(0xff00, 0xffef) || within(0x20000, 0x3ffff)) {
      return true;
    }
  }
  return false;
}

std::string DropFiller(absl::string_view text) { return Trim(text, /*drops_articles=*/false); }

std::string ShortenDescription(absl::string_view text) {
  return Trim(text, /*drops_articles=*/true);
}

std::string ShortenParagraph(absl::string_view lines) {
  if (HasCjk(lines)) return std::string(lines);
  std::string out;
  ParagraphTrimmer trimmer(/*drops_articles=*/true);
  while (!lines.empty()) trimmer.Append(TakeLine(lines), out);
  return out;
}

}  // namespace perch
