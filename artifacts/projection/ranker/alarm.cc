#include "artifacts/projection/ranker/alarm.h"

#include <algorithm>
#include <bit>

namespace perch::ranker {
namespace {

constexpr int kMaxAlarm = 63;

// A line that has any of `any` and all of `all`.
struct Sign {
  Traits any;
  Traits all;
  int weight;
};

constexpr Sign kSigns[] = {
    {AnyOf(kShoutedError), AnyOf(kFailWord), 30},
    {AnyOf(kShoutedError), 0, 20},
    {AnyOf(kLabelledError), 0, 26},
    {AnyOf(kTypedError), 0, 20},
    {AnyOf(kCrossSign), 0, 26},
    {AnyOf(kFatalWord), 0, 20},
    {AnyOf(kCountedError), 0, 18},
    {AnyOf(kProminentError), 0, 16},
    {kErrorWords, 0, 10},
    {AnyOf(kExpectationWord), 0, 14},
    {AnyOf(kAssertWord), 0, 6},
    {kTroubleWords, 0, 12},
    {AnyOf(kNegationWord), AnyOf(kFoundWord), 14},
    {AnyOf(kRed), 0, 14},
    {AnyOf(kLocation), 0, 8},
    {AnyOf(kNumberedItem), 0, 14},
};

bool Shows(const Entry& entry, const Sign& sign) {
  return entry.has(sign.any) && (entry.traits & sign.all) == sign.all;
}

// A sign counts for less the more lines show it.
std::vector<int> Alarms(const Scan& scan, const std::vector<uint32_t>& candidates) {
  std::vector<int> alarms(candidates.size());
  for (const Sign& sign : kSigns) {
    uint32_t count = 0;
    for (const uint32_t at : candidates) count += Shows(scan.entries[at], sign);
    const int weight = 6 * sign.weight / (4 + std::bit_width(count));
    for (size_t row = 0; row < candidates.size(); ++row) {
      if (Shows(scan.entries[candidates[row]], sign)) alarms[row] += weight;
    }
  }
  for (size_t row = 0; row < candidates.size(); ++row) {
    const Entry& entry = scan.entries[candidates[row]];
    if (entry.has(AnyOf(kSuccessWord, kGreen, kWarningWord))) alarms[row] /= 2;
    alarms[row] = entry.has(kStepBoundaries) ? 0 : std::min(alarms[row] * 2 / 3, kMaxAlarm);
  }
  return alarms;
}

// The loudest alarm on one side of each candidate, less `fade` quarters for each entry between. It
// does not carry from one step into another.
std::vector<int> Echoes(const Scan& scan, const std::vector<uint32_t>& candidates,
                        const std::vector<int>& alarms, int fade, bool forwards) {
  const size_t size = candidates.size();
  std::vector<int> echoes(size);
  int64_t level = 0;
  int64_t previous = 0;
  for (size_t i = 0; i < size; ++i) {
    const size_t row = forwards ? i : size - 1 - i;
    level = std::max<int64_t>(level - fade * std::abs(candidates[row] - previous), 0);
    if (scan.entries[candidates[row]].has(kStepBoundaries)) level = 0;
    level = std::max<int64_t>(level, 4 * alarms[row]);
    echoes[row] = level / 4;
    previous = candidates[row];
  }
  return echoes;
}

}  // namespace

std::vector<AlarmFeatures> MeasureAlarms(const Scan& scan,
                                         const std::vector<uint32_t>& candidates) {
  std::vector<AlarmFeatures> features(candidates.size());
  size_t column = 0;
  // Adds the levels, and how few candidates reach each.
  const auto add = [&](const std::vector<int>& levels) {
    std::array<uint32_t, kMaxAlarm + 1> reaching{};
    for (const int level : levels) ++reaching[level];
    for (int level = kMaxAlarm; level > 0; --level) reaching[level - 1] += reaching[level];
    for (size_t row = 0; row < levels.size(); ++row) {
      const uint64_t count = reaching[levels[row]];
      features[row][column] = levels[row];
      features[row][column + 1] = 32 - std::bit_width(count * count);
    }
    column += 2;
  };

  const std::vector<int> alarms = Alarms(scan, candidates);
  add(alarms);
  for (const int fade : {16, 6, 2}) {
    for (const bool forwards : {true, false}) add(Echoes(scan, candidates, alarms, fade, forwards));
  }
  // Against the loudest before it: the first error tends to cause the rest.
  int loudest = 0;
  for (size_t row = 0; row < alarms.size(); ++row) {
    features[row][column] = kMaxAlarm + alarms[row] - loudest;
    loudest = std::max(loudest, alarms[row]);
  }
  return features;
}

}  // namespace perch::ranker
