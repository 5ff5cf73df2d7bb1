#include "artifacts/projection/engine/pool.h"

#include <algorithm>
#include <utility>

namespace perch {
namespace {

constexpr float kRepeatShare = 0.05F;
// Otherwise the first copy is kept, so that a passage is not pieced together from its repeats.
constexpr float kClearlyBetter = 1.5F;

}  // namespace

Pool::Pool(size_t budget) : capacity_(3 * budget + (64 << 10)) {}

void Pool::Add(Candidate candidate) {
  if (candidate.identity != 0) {
    const auto [known, is_new] = index_by_identity_.emplace(candidate.identity, candidates_.size());
    if (!is_new) {
      Candidate& best = candidates_[known->second];
      const float value = std::max(candidate.value, best.value);
      if (candidate.value > kClearlyBetter * best.value) std::swap(candidate, best);
      best.value = value;
      candidate.value *= kRepeatShare;
      candidate.identity = 0;
      if (!Wants(candidate.value, candidate.size)) return;
    }
  }
  candidates_.push_back(candidate);
  weight_ += Weight(candidate.size);
  if (weight_ > 2 * capacity_) Prune();
}

std::vector<Candidate> Pool::Finish() && {
  Prune();
  return std::move(candidates_);
}

void Pool::Prune() {
  const auto density = [](const Candidate& one) { return one.value / Weight(one.size); };
  std::stable_sort(candidates_.begin(), candidates_.end(),
                   [&](const Candidate& a, const Candidate& b) { return density(a) > density(b); });
  index_by_identity_.clear();
  weight_ = 0;
  size_t kept = 0;
  for (; kept < candidates_.size() && weight_ < capacity_; ++kept) {
    weight_ += Weight(candidates_[kept].size);
    if (candidates_[kept].identity != 0) index_by_identity_[candidates_[kept].identity] = kept;
  }
  if (kept < candidates_.size()) floor_ = std::max(floor_, density(candidates_[kept]));
  candidates_.resize(kept);
}

}  // namespace perch
