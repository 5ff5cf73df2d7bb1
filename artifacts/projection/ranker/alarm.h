// A rule of thumb for how much a line sounds like the failure, and how near others are to such a
// line. Trees cannot compare a line with the rest of its log, so this does it for them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "artifacts/projection/ranker/scan.h"

namespace perch::ranker {

// In each, more is more alarming.
using AlarmFeatures = std::array<uint8_t, 15>;

// One for each of `candidates`.
std::vector<AlarmFeatures> MeasureAlarms(const Scan& scan, const std::vector<uint32_t>& candidates);

}  // namespace perch::ranker
