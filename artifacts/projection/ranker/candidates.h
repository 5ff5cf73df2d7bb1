#pragma once

#include <cstdint>
#include <vector>

#include "artifacts/projection/ranker/scan.h"

namespace perch::ranker {

// The entries that are worth the trees' time, in order: all of a short log, and of a long one a
// bounded number that are near a sign of trouble, unlike the rest, or near the end.
std::vector<uint32_t> ChooseCandidates(const Scan& scan);

}  // namespace perch::ranker
