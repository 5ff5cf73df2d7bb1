#include "artifacts/projection/engine/lines.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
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

// Sets the text and colours of a line that has control codes, and returns where its line feed is.
// `colour` carries over from one line to the next.
size_t ReadCodedLine(absl::string_view raw, std::string& storage, Colour& colour, Line& line) {
  const size_t start = storage.size();
  bool returned = false;
  size_t at = line.begin;
  while (true) {
    const size_t code = FindControlCode(raw, at);
    if (code > at) {
      if (returned) {
        storage.resize(start);
        returned = line.red = line.green = line.yellow = false;
      }
      storage.append(raw.data() + at, code - at);
      line.red |= colour == Colour::kRed;
      line.green |= colour == Colour::kGreen;
      line.yellow |= colour == Colour::kYellow;
    }
    if (code == raw.size() || raw[code] == '\n') {
      line.text = absl::string_view(storage).substr(start);
      return code;
    }
    const size_t length = ControlCodeLength(raw.substr(code));
    returned |= raw[code] == '\r';
    colour = ColourAfter(raw.substr(code, length), colour);
    at = code + length;
  }
}

bool IsBreak(char byte) { return byte == ' ' || byte == ',' || byte == ';' || byte == '\t'; }

}  // namespace

void SplitLines(absl::string_view raw, std::string& storage, std::vector<Line>& lines,
                size_t max_lines) {
  lines.clear();
  storage.clear();
  storage.reserve(raw.size());  // So that it never moves.
  Colour colour = Colour::kOther;
  for (size_t at = 0; at < raw.size() && lines.size() < max_lines;) {
    Line& line = lines.emplace_back();
    line.begin = at;
    size_t end = FindControlCode(raw, at);
    line.text = raw.substr(at, end - at);
    if (end + 1 < raw.size() && raw[end] == '\r' && raw[end + 1] == '\n') ++end;
    if (colour != Colour::kOther || (end < raw.size() && raw[end] != '\n')) {
      end = ReadCodedLine(raw, storage, colour, line);
    }
    if (at == 0) line.text = StripBom(line.text);
    line.body = WithoutTimestamp(line.text);
    line.end = at = std::min(end + 1, raw.size());
  }
}

void FillWindow(absl::string_view rest, std::string& storage, Window& window) {
  if (rest.size() > kWindowBytes) {
    const auto* feed = static_cast<const char*>(memrchr(rest.data(), '\n', kWindowBytes));
    rest = feed == nullptr ? Utf8Head(rest, kWindowBytes) : rest.substr(0, feed - rest.data() + 1);
  }
  SplitLines(rest, storage, window.lines, kWindowLines);
  window.raw = rest.substr(0, window.lines.empty() ? 0 : window.lines.back().end);
}

uint32_t LastStateBegin(absl::string_view raw, const Line& line) {
  if (line.text.data() == raw.data() + line.begin) return line.begin;
  raw = raw.substr(0, line.end);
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
    if (raw[code] == '\r') after_return = at;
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
