#include "artifacts/projection/masked_text.h"

#include <algorithm>

#include "base/text.h"

namespace perch {
namespace {

// It can be inside a credential, and one can start right after it.
constexpr char kStandIn = '_';

std::string WithStandIns(std::string bytes) {
  for (size_t at = 0;
       (at += ValidUtf8Prefix(absl::string_view(bytes).substr(at))) < bytes.size();) {
    bytes[at++] = kStandIn;
  }
  return bytes;
}

}  // namespace

MaskedText::MaskedText(std::string bytes)
    : bytes_(std::move(bytes)), valid_(WithStandIns(bytes_)), edits_(FindEdits(valid_)) {}

MaskedText::Shown MaskedText::Show(size_t begin, size_t end, const Marker& marker) const {
  const auto edit_at = [this](size_t at) -> const Edit* {
    const auto edit = std::ranges::upper_bound(edits_, at, {}, &Edit::end);
    return edit != edits_.end() && edit->begin <= at ? &*edit : nullptr;
  };
  const auto splits_character = [this](size_t at) { return (valid_[at] & 0xc0) == 0x80; };
  const auto needs_marker = [&](size_t at) {
    return bytes_[at] != valid_[at] && edit_at(at) == nullptr;
  };
  Shown shown;
  end = std::min(end, bytes_.size());
  if (begin >= end) return shown;
  while (splits_character(begin)) --begin;
  while (splits_character(end)) ++end;
  if (const Edit* edit = edit_at(begin)) begin = edit->begin;
  if (const Edit* edit = edit_at(end - 1)) end = edit->end;

  while (begin < end) {
    size_t invalid = begin;
    while (invalid < end && !needs_marker(invalid)) ++invalid;
    shown.masked |= AppendEdited(valid_, edits_, begin, invalid, shown.text);
    for (begin = invalid; begin < end && needs_marker(begin); ++begin) {
      if (!marker) shown.text += "\xef\xbf\xbd";
    }
    if (marker && invalid < begin) shown.text += marker(invalid, begin);
  }
  return shown;
}

}  // namespace perch
