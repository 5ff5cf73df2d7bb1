#include "policy/prices.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace perch {
namespace {

// "name-20250929" and "name-2025-09-29" are releases of "name".
std::string WithoutDate(const std::string& model) {
  std::string shape = model;
  std::ranges::replace_if(shape, absl::ascii_isdigit, '0');
  for (const std::string date : {"-00000000", "-0000-00-00"}) {
    if (shape.ends_with(date)) return model.substr(0, model.size() - date.size());
  }
  return model;
}

}  // namespace

const Price* FindPrice(const PriceTable& prices, const std::string& model) {
  const std::string full = absl::AsciiStrToLower(model);
  std::string bare = full.substr(full.rfind('/') + 1);
  bare = bare.substr(0, bare.find('['));
  for (const std::string& name : {full, bare, WithoutDate(bare)}) {
    if (const auto found = prices.find(name); found != prices.end()) return &found->second;
  }
  return nullptr;
}

v1::Cost CostOf(const UsageByModel& usage, bool complete, int64_t reservation_micros,
                const PriceTable& prices) {
  v1::Cost cost;
  cost.set_basis(v1::COST_BASIS_PRICED);
  double micros = 0;
  for (const auto& [model, tokens] : usage) {
    const Price* price = FindPrice(prices, model);
    if (price == nullptr) {
      cost.set_basis(v1::COST_BASIS_UNPRICED_MODEL);
      continue;
    }
    micros +=
        price->input * tokens.input_tokens() + price->cache_read * tokens.cache_read_tokens() +
        price->cache_write * tokens.cache_write_tokens() + price->output * tokens.output_tokens();
  }
  if (!complete || usage.empty()) cost.set_basis(v1::COST_BASIS_UNKNOWN_USAGE);

  // An absurd report must not overflow the day's sum.
  const int64_t known = std::llround(std::min(micros, 1e15));
  const bool priced = cost.basis() == v1::COST_BASIS_PRICED;
  if (priced) cost.set_usd(ToUsd(known));
  cost.set_charged_usd(ToUsd(priced ? known : std::max(known, reservation_micros)));
  return cost;
}

}  // namespace perch
