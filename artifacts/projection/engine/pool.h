#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace perch {

// A pick, placed in the whole text.
struct Candidate {
  uint64_t begin = 0;
  uint64_t end = 0;
  float value = 0;
  // About how many bytes it takes to show.
  uint32_t size = 0;
  // Equal for candidates that say the same, of which only one keeps the best value. 0 for none.
  uint64_t identity = 0;
};

// The candidates with the most value per byte, enough to fill a budget several times over.
class Pool {
 public:
  explicit Pool(size_t budget);

  // False if Add would discard such a candidate.
  bool Wants(float value, size_t size) const { return value > floor_ * Weight(size); }
  void Add(Candidate candidate);
  std::vector<Candidate> Finish() &&;

 private:
  // Counts part of a marker, so that tiny picks neither crowd out the rest nor fill memory.
  static size_t Weight(size_t size) { return size + 16; }
  void Prune();

  const size_t capacity_;
  size_t weight_ = 0;
  // The value per byte of the best candidate that was discarded.
  float floor_ = 0;
  std::vector<Candidate> candidates_;
  absl::flat_hash_map<uint64_t, size_t> index_by_identity_;
};

}  // namespace perch
