// What the trees know about a line. The weights name features by position, so any change here, in
// the scan or in the vocabulary needs retraining: see docs/ranker.md.
#pragma once

#include <cstdint>
#include <vector>

#include "artifacts/projection/ranker/feature_table.h"
#include "artifacts/projection/ranker/scan.h"
#include "artifacts/projection/window.h"

namespace perch::ranker {

inline constexpr size_t kFeatureCount = 214;

// A row for each of `candidates`, which are ascending positions in `scan.entries`.
FeatureTable DescribeCandidates(const Window& window, const Scan& scan,
                                const std::vector<uint32_t>& candidates);

}  // namespace perch::ranker
