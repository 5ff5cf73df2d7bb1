#include "artifacts/projection/formats/column.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"

namespace perch::formats {
namespace {

constexpr size_t kMinNumbers = 12;
// After so many, one more of a value is worth nothing.
constexpr uint32_t kMaxRepeats = 32;
// So many digits fit in 64 bits.
constexpr size_t kMaxQuantityBytes = 19;

constexpr std::array<double, kMaxQuantityBytes> kTenths = [] {
  std::array<double, kMaxQuantityBytes> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] / 10;
  return powers;
}();

}  // namespace

float ParseQuantity(absl::string_view text) {
  if (text.empty() || text.size() > kMaxQuantityBytes) return NAN;
  const bool negative = text[0] == '-';
  size_t i = negative ? 1 : 0;
  if (i < text.size() && text[i] == '$') ++i;
  if (i == text.size() || !IsDigit(text[i])) return NAN;
  uint64_t digits = 0;
  const auto read_digits = [&] {
    const size_t begin = i;
    for (; i < text.size() && IsDigit(text[i]); ++i) digits = digits * 10 + (text[i] - '0');
    return i - begin;
  };
  read_digits();
  while (i < text.size() && text[i] == ',') {
    ++i;
    read_digits();
  }
  size_t decimals = 0;
  if (i < text.size() && text[i] == '.') {
    ++i;
    decimals = read_digits();
  }
  if (i < text.size() && !IsAnyOf(text.substr(i), {"%", "ms", "s"})) return NAN;
  const double size = static_cast<double>(digits) * kTenths[decimals];
  return static_cast<float>(negative ? -size : size);
}

void Column::Add(uint64_t value, ValueType type) {
  ++count_;
  ++types_[static_cast<size_t>(type)].count;
  if (!is_open()) ++tallies_[value].count;
}

void Column::AddNumber(float number) {
  min_ = numbers_ == 0 ? number : std::min(min_, number);
  max_ = numbers_ == 0 ? number : std::max(max_, number);
  if ((numbers_++ & (stride_ - 1)) != 0) return;
  samples_.push_back(number);
  if (samples_.size() < kMaxSamples) return;
  for (size_t i = 0; i < kMaxSamples / 2; ++i) samples_[i] = samples_[2 * i];
  samples_.resize(kMaxSamples / 2);
  stride_ *= 2;
}

void Column::Settle() {
  if (std::exchange(settled_count_, count_) == count_) return;
  rare_values_ = 0;
  has_news_ = false;
  for (const auto& [value, tally] : tallies_) {
    if (IsRare(tally.count)) ++rare_values_;
    has_news_ |= !is_open() && tally.weighed < std::min(tally.count, kMaxRepeats);
  }
  odd_types_ = 0;
  for (size_t type = 0; type < types_.size(); ++type) {
    if (IsRare(types_[type].count) && types_[type].weighed < kMaxRepeats) odd_types_ |= 1 << type;
  }
  // Untyped text, such as a hash, can be all digits by chance.
  if (!IsRare(types_[static_cast<size_t>(ValueType::kUntyped)].count)) {
    odd_types_ &= ~(1 << static_cast<int>(ValueType::kNumber));
  }
  if (numbers_ < kMinNumbers) return;
  std::vector<float> sorted = samples_;
  std::ranges::sort(sorted);
  const size_t tail = std::max<size_t>(1, sorted.size() / 20);
  low_ = sorted[tail];
  high_ = sorted[sorted.size() - 1 - tail];
}

float Column::WeighValue(uint64_t value, absl::string_view text) {
  if (!has_news_) return 0;
  Tally& tally = tallies_[value];
  const uint32_t earlier = tally.weighed++;
  if (earlier >= kMaxRepeats) return 0;
  float weight = 0;
  if (IsRare(tally.count)) {
    // Where many values are rare, none is a surprise.
    const float crowding = Fading(rare_values_ - 1, is_numeric() ? 2 : 6);
    weight = crowding * crowding * Fading(tally.count - 1, 12) * Fading(earlier, 3);
    if (is_varied()) weight /= 4;
  } else if (earlier == 0 && !is_numeric()) {
    weight = 0.05F * Fading(tallies_.size(), 6);
  }
  if (!is_varied() && tally.count * 2 < count_ && SoundsAlarming(text)) {
    weight += 0.7F * Fading(earlier, 3) * Fading(tally.count, 30);
  }
  return weight;
}

float Column::WeighType(ValueType type) {
  if (!IsOdd(type)) return 0;
  Tally& tally = types_[static_cast<size_t>(type)];
  return 0.8F * Fading(tally.weighed++, 1) * Fading(tally.count - 1, 30);
}

float Column::WeighNumber(float number) {
  if (numbers_ < kMinNumbers || (number >= low_ && number <= high_)) return 0;
  const bool is_high = number > high_;
  const float beyond = is_high ? number - high_ : low_ - number;
  const float furthest = is_high ? max_ - high_ : low_ - min_;
  const float spread = std::max(high_ - low_, std::abs(high_) * 0.01F);
  const bool is_extreme = beyond == furthest;
  if (beyond < spread * 0.3F) return is_extreme ? 0.03F * Fading(extremes_weighed_++, 1) : 0;
  // In a long tail many numbers are far out, and only the furthest matter.
  const float distance = beyond / (beyond + spread * 0.3F);
  const float share = beyond / furthest;
  const size_t earlier = is_high ? far_high_++ : far_low_++;
  if (is_extreme) return distance * Fading(extremes_weighed_++, 4);
  return distance * (0.4F * share * share + 0.4F * Fading(earlier, 1)) * Fading(earlier, 20);
}

}  // namespace perch::formats
