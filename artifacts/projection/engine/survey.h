// The one pass over the whole text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "artifacts/projection/engine/pool.h"
#include "artifacts/projection/excerpt.h"
#include "artifacts/projection/formats/file_index.h"

namespace perch {

inline constexpr uint64_t kMilestoneBytes = 32 << 10;

struct Survey {
  std::string format;
  std::vector<Candidate> candidates;
  // The number of line feeds before each multiple of kMilestoneBytes, where the text was scanned.
  std::vector<std::optional<uint64_t>> milestones;
  uint64_t lines = 0;
  // The size of the text, less the control codes and redrawn states that were seen.
  uint64_t visible_bytes = 0;
  FileIndex files;
};

absl::StatusOr<Survey> SurveyText(Content& text, const ExcerptRequest& request);

// Content::Read, with DATA_LOSS for a text that ends before its size.
absl::StatusOr<std::string> ReadSpan(Content& text, Span span);

}  // namespace perch
