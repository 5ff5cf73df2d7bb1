#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace perch::ranker {

// One byte for each feature of each row, stored by column so that a tree tests many rows at once.
class FeatureTable {
 public:
  // Columns are padded with zeros to a multiple of this many rows.
  static constexpr size_t kRowsAtOnce = 64;

  FeatureTable(size_t rows, size_t columns)
      : rows_(rows),
        stride_((rows + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce),
        cells_(stride_ * columns) {}

  size_t rows() const { return rows_; }
  uint8_t* column(size_t index) { return cells_.data() + index * stride_; }
  const uint8_t* column(size_t index) const { return cells_.data() + index * stride_; }

 private:
  size_t rows_;
  size_t stride_;
  std::vector<uint8_t> cells_;
};

}  // namespace perch::ranker
