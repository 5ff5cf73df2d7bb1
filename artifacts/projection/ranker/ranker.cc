#include "artifacts/projection/ranker/ranker.h"

#include <algorithm>

#include "artifacts/projection/ranker/candidates.h"
#include "artifacts/projection/ranker/features.h"
#include "artifacts/projection/ranker/forest.h"
#include "artifacts/projection/ranker/scan.h"

namespace perch {
namespace ranker {
namespace {

// The trees are too sure of themselves on a project that they have not seen, so a score is drawn
// two fifths of the way towards odds of 1 to 8.
float ValueOf(int32_t score) {
  constexpr int32_t kCentre = -3 * kScoreUnit;
  return ProbabilityOf(score + (kCentre - score) * 2 / 5);
}

// The least that each line is worth. The trees have seen only failures and what explains them, but
// a reader also wants the closing summary and the odd line out, and after a success little else.
std::vector<float> BaseValues(const Window& window, const Scan& scan) {
  constexpr size_t kEndingEntries = 40;
  constexpr float kFiller = 0.0002F;
  constexpr float kMostForOddLine = 0.3F;
  const float last_line = window.failed ? 0.04F : 0.7F;
  const float odd_lines_together = window.failed ? 0.3F : 4.0F;

  const auto unique = std::count_if(scan.entries.begin(), scan.entries.end(),
                                    [](const Entry& entry) { return entry.has(AnyOf(kUnique)); });
  const float odd_line =
      std::clamp(odd_lines_together / static_cast<float>(unique + 1), kFiller, kMostForOddLine);

  std::vector<float> values(window.lines.size());
  uint64_t to_end = scan.entries.size() + scan.entries_after;
  for (const Entry& entry : scan.entries) {
    const auto alike = static_cast<float>(scan.shapes[entry.shape]);
    float value = std::max(kFiller, entry.earlier == 0 ? odd_line / alike : 0);
    if (--to_end < kEndingEntries) {
      value = std::max(value, 8 * last_line / static_cast<float>(8 + to_end * to_end));
    }
    values[entry.line] = value;
  }
  return values;
}

}  // namespace
}  // namespace ranker

std::vector<float> RankLines(const Window& window) {
  const ranker::Scan scan = ranker::ScanWindow(window);
  const std::vector<uint32_t> candidates = ranker::ChooseCandidates(scan);
  const std::vector<int32_t> scores = ranker::ScoreRows(
      ranker::TrainedTrees(), ranker::DescribeCandidates(window, scan, candidates));

  std::vector<float> values = ranker::BaseValues(window, scan);
  for (size_t row = 0; row < candidates.size(); ++row) {
    float& value = values[scan.entries[candidates[row]].line];
    value = std::max(value, ranker::ValueOf(scores[row]));
  }
  return values;
}

}  // namespace perch
