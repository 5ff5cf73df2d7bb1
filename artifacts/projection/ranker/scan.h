// The one pass that reads every line of a window.
#pragma once

#include <cstdint>
#include <vector>

#include "artifacts/projection/ranker/vocabulary.h"
#include "artifacts/projection/window.h"

namespace perch::ranker {

// A line that says something. The ranker measures distances in entries.
struct Entry {
  Traits traits = 0;
  // In `Window::lines`.
  uint32_t line = 0;
  // Hashes of its words that have no digit: of all of them, and of the first two.
  uint32_t shape = 0;
  uint32_t opening = 0;
  // How many earlier entries have that shape.
  uint32_t earlier = 0;

  bool has(Traits any) const { return (traits & any) != 0; }
};

// Counts hashes in fixed memory. Those that collide share a count.
class Tally {
 public:
  static constexpr int kBits = 17;

  // Returns the count before.
  uint32_t Add(uint32_t hash) {
    uint16_t& count = counts_[hash];
    const uint32_t before = count;
    count += count != UINT16_MAX;
    return before;
  }
  uint32_t operator[](uint32_t hash) const { return counts_[hash]; }

 private:
  std::vector<uint16_t> counts_ = std::vector<uint16_t>(1 << kBits);
};

struct Scan {
  std::vector<Entry> entries;
  Tally shapes;
  Tally openings;
  Tally words;
  // About how many entries later windows hold.
  uint64_t entries_after = 0;
};

Scan ScanWindow(const Window& window);

}  // namespace perch::ranker
