#include "artifacts/store/line_matcher.h"

#include <re2/re2.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr size_t kMaxPatternBytes = 8 << 10;
// At worst, RE2 takes one step for each instruction and byte.
constexpr int kMaxInstructions = 10'000;
constexpr int kCheapInstructions = 200;

// Whether StripControlCodes or StripBom could change it.
bool MayBeShownOtherwise(absl::string_view bytes) {
  uint8_t controls = 0;
  uint8_t all = 0;
  for (const uint8_t byte : bytes) {
    controls |= static_cast<uint8_t>((byte < ' ' && byte != '\t') || byte == 0x7f || byte == 0xc2);
    all |= byte;
  }
  return controls != 0 ||
         (all >= 0x80 && (StripBom(bytes).size() < bytes.size() || !IsValidUtf8(bytes)));
}

// About how many of `bytes` it takes to show `shown_size`.
size_t BytesToShow(absl::string_view bytes, size_t shown_size) {
  size_t low = 0;
  for (size_t high = bytes.size(); high - low > 64;) {
    const size_t middle = low + (high - low) / 2;
    (StripControlCodes(bytes.substr(0, middle)).size() <= shown_size ? low : high) = middle;
  }
  return low;
}

}  // namespace

absl::StatusOr<LineMatcher> LineMatcher::Create(const v1::GrepArtifactRequest& request) {
  if (request.pattern().size() > kMaxPatternBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the pattern is limited to ", kMaxPatternBytes, " bytes"));
  }
  RE2::Options options;
  options.set_log_errors(false);
  options.set_literal(request.literal());
  options.set_case_sensitive(!request.ignore_case());
  auto pattern = std::make_shared<const RE2>(request.pattern(), options);
  if (!pattern->ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the pattern is not valid RE2: ", OneLine(pattern->error(), 200)));
  }
  if (pattern->ProgramSize() > kMaxInstructions) {
    return absl::InvalidArgumentError(
        absl::StrCat("the pattern is limited to ", kMaxInstructions, " RE2 instructions, and has ",
                     pattern->ProgramSize(), "; use smaller counts in {}"));
  }
  return LineMatcher(std::move(pattern));
}

bool LineMatcher::is_costly() const { return pattern_->ProgramSize() > kCheapInstructions; }

std::optional<size_t> LineMatcher::Find(const Text& text, bool locate) const {
  if (const std::optional<size_t> at = FindExactly(text, locate)) return at;
  if (!MayBeShownOtherwise(text.bytes)) return std::nullopt;
  // What stands between carriage returns is shown as a line of its own.
  const absl::string_view bytes = text.starts_line ? StripBom(text.bytes) : text.bytes;
  for (const absl::string_view part : absl::StrSplit(bytes, '\r', absl::SkipEmpty())) {
    const std::string shown = StripControlCodes(part);
    const size_t begin = part.data() - text.bytes.data();
    const std::optional<size_t> at =
        FindExactly({shown, text.starts_line || begin > 0,
                     text.ends_line || begin + part.size() < text.bytes.size()},
                    locate);
    if (at) return locate ? begin + BytesToShow(part, *at) : 0;
  }
  return std::nullopt;
}

std::optional<size_t> LineMatcher::FindExactly(const Text& text, bool locate) const {
  // A byte beyond each inner edge keeps ^ and $ from matching there.
  const size_t before = text.starts_line ? 0 : 1;
  const size_t after = text.ends_line ? 0 : 1;
  const re2::StringPiece bytes(text.bytes.data(), text.bytes.size());
  re2::StringPiece found(bytes.data(), 0);
  if (bytes.size() < before + after || !pattern_->Match(bytes, before, bytes.size() - after,
                                                        RE2::UNANCHORED, &found, locate ? 1 : 0)) {
    return std::nullopt;
  }
  return found.data() - bytes.data();
}

}  // namespace perch
