#include "supervisor/cli/text_filter.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace perch {
namespace {

// A longer escape sequence is not waited for. Its rest shows as harmless text.
constexpr size_t kMaxHeldBytes = 4096;

absl::string_view WithoutOpenCharacter(absl::string_view bytes) {
  for (size_t have = 1; have <= 3 && have <= bytes.size(); ++have) {
    const auto lead = static_cast<uint8_t>(bytes[bytes.size() - have]);
    if ((lead & 0xc0) == 0x80) continue;
    const size_t need = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
    if (have < need) bytes.remove_suffix(have);
    break;
  }
  return bytes;
}

// Every kind of sequence ends at a letter or at a bell, so an open one swallows the letter.
bool EndsInOpenEscape(absl::string_view bytes) {
  return StripControlCodes(absl::StrCat(bytes, "m\a")) != StripControlCodes(bytes) + "m";
}

}  // namespace

std::string TextFilter::Push(absl::string_view chunk) {
  absl::StrAppend(&held_, chunk);
  absl::string_view ready = WithoutOpenCharacter(held_);
  // More than once, since the escape that ends a window title may itself be cut.
  while (true) {
    const size_t escape = ready.rfind('\x1b');
    if (escape == absl::string_view::npos || held_.size() - escape > kMaxHeldBytes) break;
    if (!EndsInOpenEscape(ready.substr(escape))) break;
    ready = ready.substr(0, escape);
  }
  std::string text = StripControlCodes(ready);
  held_.erase(0, ready.size());
  return text;
}

std::string TextFilter::Finish() { return StripControlCodes(std::exchange(held_, "")); }

}  // namespace perch
