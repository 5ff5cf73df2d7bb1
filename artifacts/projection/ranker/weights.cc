// Alone in its file, so that cross-validation recompiles nothing else for each fold.
#include "artifacts/projection/ranker/features.h"
#include "artifacts/projection/ranker/forest.h"

namespace perch::ranker {
namespace {

#include "artifacts/projection/ranker/weights.inc"

static_assert(kTrainedFeatureCount == kFeatureCount, "retrain: see docs/ranker.md");

}  // namespace

std::span<const Tree> TrainedTrees() { return kTrees; }

}  // namespace perch::ranker
