// The values that one field takes across records, and which of them are outliers.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace perch::formats {

// A decimal number, perhaps with a currency sign, thousands separators or a percent sign. NaN for
// other text: returning an optional takes longer than the parsing.
float ParseQuantity(absl::string_view text);

// kUntyped is what is not a number, in a format whose values have no types.
enum class ValueType : uint8_t { kUntyped, kNull, kBoolean, kNumber, kString, kObject, kList };

// Call Add for a batch of values, then Settle, then the Weigh functions, in the same order. They
// answer from 0, for the usual, to about 1. Memory is bounded.
class Column {
 public:
  // Counts a value, by its fingerprint.
  void Add(uint64_t value, ValueType type);
  void AddNumber(float number);
  void Settle();

  // How surprising it is that the field has this value. Repeats are worth less each time.
  float WeighValue(uint64_t value, absl::string_view text);
  // How far outside the usual range a number is.
  float WeighNumber(float number);
  // How surprising it is that the field has a value of this type.
  float WeighType(ValueType type);

  // A quick test that none of those would give a value any weight.
  bool IsUsual(ValueType type, bool is_number, float number) const {
    return !has_news_ && !IsOdd(type) &&
           (is_number ? number >= low_ && number <= high_ : !is_numeric());
  }

  uint64_t count() const { return count_; }
  // It has too many different values to count them: they are names, measurements or free text.
  bool is_open() const { return tallies_.size() >= kMaxTallies; }
  // Its values mostly differ, so they can tell records apart.
  bool is_varied() const { return is_open() || tallies_.size() * 4 > count_; }
  bool is_numeric() const { return numbers_ * 2 > count_; }

 private:
  static constexpr size_t kMaxTallies = 128;
  static constexpr size_t kMaxSamples = 512;

  struct Tally {
    uint32_t count = 0;
    uint32_t weighed = 0;
  };

  bool IsOdd(ValueType type) const { return (odd_types_ >> static_cast<int>(type) & 1) != 0; }
  bool IsRare(uint64_t count) const { return count * 40 <= count_ || (count == 1 && count_ >= 12); }

  uint64_t count_ = 0;
  absl::flat_hash_map<uint64_t, Tally> tallies_;
  uint64_t settled_count_ = 0;
  size_t rare_values_ = 0;
  // The batch has a value that may be worth something.
  bool has_news_ = false;
  // A bit for each type that is rare.
  uint8_t odd_types_ = 0;
  std::array<Tally, static_cast<size_t>(ValueType::kList) + 1> types_;

  uint64_t numbers_ = 0;
  // Every `stride_`th number.
  std::vector<float> samples_;
  uint64_t stride_ = 1;
  float min_ = 0;
  float max_ = 0;
  // Nine numbers in ten are between these.
  float low_ = 0;
  float high_ = 0;
  size_t far_low_ = 0;
  size_t far_high_ = 0;
  size_t extremes_weighed_ = 0;
};

}  // namespace perch::formats
