#include "artifacts/projection/projection.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/credentials.h"
#include "base/text.h"

namespace perch {
namespace {

std::string Clean(absl::string_view bytes) { return MaskCredentials(StripControlCodes(bytes)); }

std::string GapMarker(const std::string& ref, uint64_t first, uint64_t last) {
  return absl::StrCat("[… perch cat ", ref, " --bytes ", first, "-", last, "]\n");
}

// Each ends its cut at a line break if there is one, or else between words, which keeps a
// credential in one piece for the mask.
absl::string_view Head(absl::string_view bytes, size_t limit) {
  const absl::string_view head = Utf8Head(bytes, limit);
  size_t end = head.rfind('\n');
  if (end == absl::string_view::npos) end = head.find_last_of(" ,");
  return end == absl::string_view::npos ? head : head.substr(0, end + 1);
}

absl::string_view Tail(absl::string_view bytes, size_t limit) {
  const absl::string_view tail = Utf8Tail(bytes, limit);
  size_t start = tail.find('\n');
  if (start >= tail.size() - 1) start = tail.find_first_of(" ,");
  return start == absl::string_view::npos ? tail : tail.substr(start + 1);
}

// The most that `cut` takes of `bytes` which has at most `budget` bytes once cleaned.
template <typename Cut>
absl::string_view Fit(Cut cut, absl::string_view bytes, size_t budget) {
  for (size_t limit = budget;; limit = limit * 2 / 3) {
    const absl::string_view part = cut(bytes, limit);
    if (Clean(part).size() <= budget) return part;
  }
}

}  // namespace

absl::StatusOr<v1::Projection> Project(ArtifactReader& content, size_t budget) {
  const std::string& ref = content.artifact().ref();
  const uint64_t size = content.size();
  PERCH_ASSIGN_OR_RETURN(const std::string start, content.Read(0, budget));
  v1::Projection projection;
  projection.set_truncated(true);
  if (absl::StrContains(start, '\0')) {
    projection.set_text(absl::StrCat("[binary, ", size, " bytes: perch cat ", ref, "]\n"));
    return projection;
  }
  if (std::string whole = Clean(start); size <= budget && whole.size() <= budget) {
    projection.set_text(std::move(whole));
    projection.set_truncated(false);
    return projection;
  }

  const size_t room = budget - GapMarker(ref, size, size).size() - 1;
  const absl::string_view head = Fit(Head, start, room / 3);
  std::string text = Clean(head);
  const size_t tail_room = room - text.size();
  const size_t end_size = std::min<uint64_t>(budget, size - head.size() - 1);
  PERCH_ASSIGN_OR_RETURN(const std::string end, content.Read(size - end_size, end_size));
  const absl::string_view tail = Fit(Tail, end, tail_room);

  if (!text.empty() && text.back() != '\n') text += '\n';
  absl::StrAppend(&text, GapMarker(ref, head.size(), size - tail.size() - 1), Clean(tail));
  projection.set_text(std::move(text));
  return projection;
}

}  // namespace perch
