#include "artifacts/projection/engine/lines.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "artifacts/projection/bytes.h"
#include "artifacts/projection/engine/control_codes.h"
#include "base/text.h"

namespace perch {
namespace {

enum class Colour { kOther, kRed, kGreen, kYellow };

Colour OfPalette(unsigned index) {
  if (index == 1 || index == 9 || index == 160 || index == 196) return Colour::kRed;
  if (index == 2 || index == 10) return Colour::kGreen;
  return index == 3 || index == 11 ? Colour::kYellow : Colour::kOther;
}

// The colour of text after the control code `code`.
Colour ColourAfter(absl::string_view code, Colour colour) {
  if (code.size() < 3 || code[1] != '[' || code.back() != 'm') return colour;
  code.remove_prefix(2);
  const auto next = [&code] {
    unsigned number = 0;
    for (; !code.empty() && absl::ascii_isdigit(code[0]); code.remove_prefix(1)) {
      number = number * 10 + (code[0] - '0');
    }
    if (!code.empty()) code.remove_prefix(1);
    return number;
  };
  while (!code.empty()) {
    const unsigned number = next();
    if (number == 38 || number == 48) {
      const bool is_palette = next() == 5;
      const unsigned first = next();
      if (!is_palette) next(), next();
      if (number == 38) colour = is_palette ? OfPalette(first) : Colour::kOther;
    } else if (number == 0 || number / 10 == 3 || number / 10 == 9) {
      colour = OfPalette(number % 10 == 9 ? 0 : number % 10);
    } else if (number == 41 || number == 101) {
      colour = Colour::kRed;
    }
  }
  return colour;
}

absl::string_view WithoutTimestamp(absl::string_view text) {
  constexpr absl::string_view kShape = "0000-00-00T00:00:00";
  if (text.size() <= kShape.size() || text[10] != 'T') return text;
  for (const size_t from : {size_t{0}, kShape.size() - sizeof(ByteBlock)}) {
    const ByteBlock block = LoadBlock(text.data() + from);
    const ByteBlock zeroed = block & ~(DigitsIn(block) & 0xf);
    if (BitsOf(zeroed != LoadBlock(kShape.data() + from)) != 0) return text;
  }
  size_t at = kShape.size();
  while (at < text.size() && (text[at] == '.' || absl::ascii_isdigit(text[at]))) ++at;
  if (at == text.size() || text[at] != 'Z') return text;
  ++at;
  if (at == text.size()) return text.substr(at);
  return text[at] == ' ' ? text.substr(at + 1) : text;
}

// Moves `at` to the next byte of a word. Bars and spinners are drawn with U+2000 to U+2FFF.
bool SkipToWord(absl::string_view text, size_t& at) {
  const auto in_word = [](auto c) { return (((c | 0x20) >= 'a') & ((c | 0x20) <= 'z')) | (c < 0); };
  while ((at = FindByte(text, at, in_word)) < text.size() && text[at] == '\xe2') at += 3;
  return at < text.size();
}

// How far `a` and `b` are the same but for their digits, or 0 if either is short.
size_t AlikeBytes(absl::string_view a, absl::string_view b) {
  constexpr size_t kBlock = sizeof(ByteBlock);
  const size_t size = std::min(a.size(), b.size());
  if (size < kBlock) return 0;
  for (size_t next = 0; next < size; next += kBlock) {
    const size_t at = std::min(next, size - kBlock);
    const ByteBlock one = LoadBlock(a.data() + at);
    const ByteBlock other = LoadBlock(b.data() + at);
    const uint64_t differ = BitsOf((one != other) & ~(DigitsIn(one) & DigitsIn(other)));
    if (differ != 0) return CharacterStart(a, at + std::countr_zero(differ));
  }
  return size;
}

// As in "40%" or "3/9".
bool HasCounter(absl::string_view text) {
  return std::ranges::adjacent_find(text, [](char a, char b) {
           return IsDigit(a) && (b == '%' || b == '/');
         }) != text.end();
}

// Whether `next` draws `state` again, as a progress bar does: it starts with the same words or
// blanks out a counter, or `state` is markup that a CI service hides in this way.
bool Redraws(absl::string_view state, absl::string_view next) {
  const bool is_blank = FindByte(next, 0, [](auto c) { return c != ' '; }) == next.size();
  if (is_blank && HasCounter(state)) return true;
  for (const absl::string_view markup : {"travis_", "section_start:", "section_end:"}) {
    if (absl::StartsWith(state, markup)) return true;
  }
  for (size_t i = 0, j = 0;; ++i, ++j) {
    const size_t alike = AlikeBytes(state.substr(i), next.substr(j));
    i += alike;
    j += alike;
    if (!SkipToWord(state, i)) return true;
    if (!SkipToWord(next, j) || state[i] != next[j]) return false;
  }
}

// Reads the lines that have control codes. Colour carries over from one line to the next.
class CodedLineReader {
 public:
  CodedLineReader(absl::string_view raw, std::string& storage)
      : raw_(raw), storage_(storage), has_feeds_(raw.find('\n') < raw.size() - 1) {}

  bool is_coloured() const { return colour_ != Colour::kOther; }

  // Sets the text and colours of the line at `line.begin`, and returns where its last byte is.
  size_t Read(Line& line) {
    const size_t start = storage_.size();
    size_t end = ReadState(line.begin, line);
    while (end < raw_.size() && raw_[end] != '\n') {
      if (raw_.substr(end, 2) == "\r\n") return end + 1;
      if (raw_[end] == '\0' && !line.text.empty()) break;
      const Colour colour = colour_;
      Line next{.begin = line.begin};
      const size_t next_end = ReadState(end + 1, next);
      if (next.text.empty()) {
        end = next_end;
        continue;
      }
      // Where nothing else ends a line, a carriage return does, unless a percentage is updated.
      const bool may_redraw = has_feeds_ || line.text.empty() || absl::StrContains(line.text, '%');
      if (!may_redraw || !Redraws(line.text, next.text)) {
        storage_.resize(start + line.text.size());
        colour_ = colour;
        break;
      }
      storage_.erase(start, line.text.size());
      line = next;
      line.text = absl::string_view(storage_).substr(start);
      end = next_end;
    }
    return end;
  }

 private:
  // Reads from `at` up to a line feed or a code that parts the text, and returns where that is.
  size_t ReadState(size_t at, Line& state) {
    const size_t start = storage_.size();
    while (true) {
      const size_t code = FindControlCode(raw_, at);
      const bool ends = code == raw_.size() || raw_[code] == '\n' ||
                        (raw_[code] != '\x1b' && PartsText(raw_, code));
      const Overstrike lost =
          !ends && raw_[code] == '\b' ? OverstrikeAt(raw_, at, code) : Overstrike{};
      if (code > at) {
        storage_.append(raw_.data() + at, (lost.end != 0 ? lost.begin : code) - at);
        state.red |= colour_ == Colour::kRed;
        state.green |= colour_ == Colour::kGreen;
        state.yellow |= colour_ == Colour::kYellow;
      }
      if (ends) {
        state.text = absl::string_view(storage_).substr(start);
        return code;
      }
      const size_t length = ControlCodeLength(raw_.substr(code));
      colour_ = ColourAfter(raw_.substr(code, length), colour_);
      at = std::max(code + length, lost.end);
    }
  }

  const absl::string_view raw_;
  std::string& storage_;
  const bool has_feeds_;
  Colour colour_ = Colour::kOther;
};

bool IsBreak(char byte) { return byte == ' ' || byte == ',' || byte == ';' || byte == '\t'; }

}  // namespace

void SplitLines(absl::string_view raw, std::string& storage, std::vector<Line>& lines,
                size_t max_lines) {
  lines.clear();
  storage.clear();
  storage.reserve(raw.size());  // So that it never moves.
  CodedLineReader coded(raw, storage);
  for (size_t at = 0; at < raw.size() && lines.size() < max_lines;) {
    Line& line = lines.emplace_back();
    line.begin = at;
    size_t end = FindControlCode(raw, at);
    line.text = raw.substr(at, end - at);
    if (end + 1 < raw.size() && raw[end] == '\r' && raw[end + 1] == '\n') ++end;
    if (coded.is_coloured() || (end < raw.size() && raw[end] != '\n')) end = coded.Read(line);
    if (at == 0) line.text = StripBom(line.text);
    line.body = WithoutTimestamp(line.text);
    line.end = at = std::min(end + 1, raw.size());
  }
}

void FillWindow(absl::string_view rest, std::string& storage, Window& window) {
  if (rest.size() > kWindowBytes) {
    const char* last = nullptr;
    for (const char ending : {'\n', '\r', '\0'}) {
      last = static_cast<const char*>(memrchr(rest.data(), ending, kWindowBytes));
      if (last != nullptr) break;
    }
    rest = last == nullptr ? Utf8Head(rest, kWindowBytes) : rest.substr(0, last - rest.data() + 1);
  }
  SplitLines(rest, storage, window.lines, kWindowLines);
  window.raw = rest.substr(0, window.lines.empty() ? 0 : window.lines.back().end);
}

uint32_t LastStateBegin(absl::string_view raw, const Line& line) {
  if (line.text.data() == raw.data() + line.begin) return line.begin;
  raw = raw.substr(0, line.end);
  // Most lines have only colours and a line ending.
  const auto may_part = [](auto c) { return (c == '\r') | (c == '\b'); };
  if (FindByte(raw, line.begin, may_part) + 2 >= raw.size() && raw.back() == '\n')
    return line.begin;
  size_t begin = line.begin;
  size_t after_return = line.begin;
  bool drawn = false;
  for (size_t at = line.begin; at < raw.size();) {
    const size_t code = FindControlCode(raw, at);
    if (code > at && drawn) begin = after_return;
    if (code > at && !drawn) after_return = begin;
    drawn |= code > at;
    if (code == raw.size()) break;
    at = code + ControlCodeLength(raw.substr(code));
    if (raw[code] != '\x1b' && PartsText(raw, code)) after_return = at;
  }
  return begin;
}

Pick PieceAround(absl::string_view raw, const Line& line, size_t at, size_t before, size_t after) {
  size_t begin = at - std::min(before, at - line.begin);
  size_t end = std::min<size_t>(line.end, at + after);
  for (size_t cut = begin; begin > line.begin && cut <= begin + before / 2; ++cut) {
    if (!IsBreak(raw[cut - 1])) continue;
    begin = cut;
    break;
  }
  for (size_t cut = end; end < line.end && cut > end - after / 4; --cut) {
    if (!IsBreak(raw[cut - 1])) continue;
    end = cut;
    break;
  }
  return {static_cast<uint32_t>(CharacterStart(raw, begin)),
          static_cast<uint32_t>(CharacterStart(raw, end))};
}

}  // namespace perch
