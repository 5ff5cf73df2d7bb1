#include "artifacts/projection/excerpt.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "artifacts/projection/engine/edits.h"
#include "artifacts/projection/engine/selection.h"

namespace perch {
namespace {

// Memory grows with the budget, so one beyond this is not spent.
constexpr size_t kLargestBudget = 256 << 20;
// A text that is further over its budget than this is not tried whole, however much of it is
// control codes.
constexpr uint64_t kMostRemovedBytes = 16 << 20;

bool MayFitWhole(const Survey& survey, uint64_t size, size_t budget) {
  // Masks are often shorter than what they hide.
  return survey.visible_bytes <= 4 * budget + (64 << 10) && size <= budget + kMostRemovedBytes;
}

absl::StatusOr<Excerpt> Whole(Content& text) {
  PERCH_ASSIGN_OR_RETURN(const std::string raw, ReadSpan(text, {0, text.size()}));
  Excerpt whole;
  whole.masked = AppendEdited(raw, FindEdits(raw), 0, raw.size(), whole.text);
  if (!raw.empty()) whole.shown = {{0, raw.size()}};
  return whole;
}

}  // namespace

absl::StatusOr<Excerpt> MakeExcerpt(Content& text, const ExcerptRequest& request) {
  if (const size_t least = MinExcerptBytes(request.fetch_command); request.budget < least) {
    return absl::InvalidArgumentError(
        absl::StrCat("an excerpt needs a budget of ", least, " bytes, not ", request.budget));
  }
  ExcerptRequest bounded = request;
  const size_t budget = bounded.budget = std::min(request.budget, kLargestBudget);
  PERCH_ASSIGN_OR_RETURN(const Survey survey, SurveyText(text, bounded));
  if (MayFitWhole(survey, text.size(), budget)) {
    PERCH_ASSIGN_OR_RETURN(Excerpt whole, Whole(text));
    whole.format = survey.format;
    if (whole.text.size() <= budget) return whole;
  }
  PERCH_ASSIGN_OR_RETURN(const Material material, LoadMaterial(text, survey, budget));
  Layout layout(material, request.fetch_command);
  Select(material, budget, layout);
  Excerpt excerpt = layout.Render();
  excerpt.format = survey.format;
  return excerpt;
}

}  // namespace perch
