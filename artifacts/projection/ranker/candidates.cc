#include "artifacts/projection/ranker/candidates.h"

#include <algorithm>
#include <array>

namespace perch::ranker {
namespace {

constexpr size_t kMaxInLastWindow = 2560;
constexpr size_t kMaxInEarlierWindow = 512;
constexpr int kTopPriority = 255;

// How much an entry draws attention to itself and its neighbours.
int Signal(const Entry& entry) {
  int signal = 0;
  if (entry.has(AnyOf(kStepFailed))) return kTopPriority;
  if (entry.has(kStrongErrors)) {
    signal = 220;
  } else if (entry.has(kErrorWords | AnyOf(kRed))) {
    signal = 160;
  } else if (entry.has(kTroubleWords | AnyOf(kExpectationWord, kWarningWord))) {
    signal = 110;
  } else if (entry.has(AnyOf(kUnique))) {
    return 70;
  }
  if (entry.has(AnyOf(kSuccessWord))) signal -= 30;
  if (!entry.has(AnyOf(kNovelError))) signal -= 8 * std::min<uint32_t>(entry.earlier, 10);
  return std::max(signal, 0);
}

}  // namespace

std::vector<uint32_t> ChooseCandidates(const Scan& scan) {
  const size_t size = scan.entries.size();
  const bool last = scan.entries_after == 0;

  // An explanation follows its error line more often than it comes before.
  std::vector<uint8_t> priorities(size);
  int fading = 0;
  for (size_t i = 0; i < size; ++i) {
    fading = std::max(fading - 5, Signal(scan.entries[i]));
    priorities[i] = fading;
  }
  std::array<size_t, kTopPriority + 1> counts{};
  int before_end = last ? kTopPriority : 0;
  fading = 0;
  for (size_t i = size; i-- > 0;) {
    if (scan.entries[i].has(AnyOf(kStepFailed))) before_end = kTopPriority;
    fading = std::max<int>(fading - 14, priorities[i]);
    priorities[i] = std::max(fading, before_end);
    before_end = std::max(before_end - 1, 0);
    ++counts[priorities[i]];
  }

  size_t room = last ? kMaxInLastWindow : kMaxInEarlierWindow;
  int cut = kTopPriority;
  while (cut > 0 && counts[cut] <= room) room -= counts[cut--];

  // Of those that tie at the cut, the latest fill what room is left.
  std::vector<uint32_t> candidates;
  for (size_t i = size; i-- > 0;) {
    if (priorities[i] < cut || (priorities[i] == cut && room == 0)) continue;
    room -= priorities[i] == cut;
    candidates.push_back(i);
  }
  std::reverse(candidates.begin(), candidates.end());
  return candidates;
}

}  // namespace perch::ranker
