#include "artifacts/projection/formats/escaped_text.h"

#include <charconv>
#include <string>

#include "artifacts/projection/engine/lines.h"
#include "artifacts/projection/engine/log_projector.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

struct Unescaped {
  // The two positions after an escape.
  struct Anchor {
    uint32_t plain;
    uint32_t escaped;
  };

  size_t EscapedPosition(uint32_t plain) const {
    const Anchor& anchor = *(std::ranges::upper_bound(anchors, plain, {}, &Anchor::plain) - 1);
    return anchor.escaped + (plain - anchor.plain);
  }

  std::string text;
  std::vector<Anchor> anchors = {{0, 0}};
};

// The text is only judged, never shown, so any character may stand for a surrogate.
void AppendCharacter(uint32_t code, std::string& text) {
  if (code >= 0xd800 && code < 0xe000) code = 0xfffd;
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  if (code < 0x800) {
    text += static_cast<char>(0xc0 | code >> 6);
  } else {
    text += static_cast<char>(0xe0 | code >> 12);
    text += static_cast<char>(0x80 | (code >> 6 & 0x3f));
  }
  text += static_cast<char>(0x80 | (code & 0x3f));
}

// Appends what the escape at the start of `escape` stands for, and returns its length.
size_t AppendEscape(absl::string_view escape, std::string& text) {
  constexpr absl::string_view kLetters = "nrtbf\"\\/";
  constexpr absl::string_view kMeanings = "\n\r\t\b\f\"\\/";
  if (const size_t i = escape.size() < 2 ? kLetters.npos : kLetters.find(escape[1]);
      i != kLetters.npos) {
    text += kMeanings[i];
    return 2;
  }
  uint32_t code = 0;
  if (escape.size() >= 6 && escape[1] == 'u' &&
      std::from_chars(escape.data() + 2, escape.data() + 6, code, 16).ptr == escape.data() + 6) {
    AppendCharacter(code, text);
    return 6;
  }
  text += '\\';
  return 1;
}

Unescaped Unescape(absl::string_view escaped) {
  Unescaped result;
  result.text.reserve(escaped.size());
  for (size_t at = 0; at < escaped.size();) {
    const size_t backslash = std::min(escaped.find('\\', at), escaped.size());
    result.text.append(escaped.data() + at, backslash - at);
    if (backslash == escaped.size()) break;
    at = backslash + AppendEscape(escaped.substr(backslash), result.text);
    result.anchors.push_back(
        {static_cast<uint32_t>(result.text.size()), static_cast<uint32_t>(at)});
  }
  return result;
}

}  // namespace

void ProjectEscapedText(const Window& window, absl::string_view escaped, float weight, int nesting,
                        std::vector<Pick>& picks) {
  const Unescaped unescaped = Unescape(escaped);
  Window inner{
      .text_size = unescaped.text.size(), .failed = window.failed, .budget = window.budget};
  const size_t base = escaped.data() - window.raw.data();
  std::string storage;
  std::unique_ptr<Projector> projector;
  for (; inner.offset < inner.text_size; inner.offset += inner.raw.size()) {
    FillWindow(absl::string_view(unescaped.text).substr(inner.offset), storage, inner);
    if (inner.is_first()) projector = RecogniseAny(inner, nesting, /*files=*/nullptr);
    if (projector == nullptr) projector = std::make_unique<LogProjector>();
    std::vector<Pick> inner_picks;
    projector->Choose(inner, inner_picks);
    for (const Pick& pick : inner_picks) {
      PickBytes(window, base + unescaped.EscapedPosition(inner.offset + pick.begin),
                base + unescaped.EscapedPosition(inner.offset + pick.end), pick.value * weight,
                picks);
    }
  }
}

}  // namespace perch::formats
