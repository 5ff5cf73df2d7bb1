#include "policy/prices.h"

#include <gtest/gtest.h>

namespace perch {
namespace {

PriceTable Prices() { return {{"small", {1, 10, 100, 1000}}}; }

v1::Usage Tokens(uint64_t each) {
  v1::Usage usage;
  usage.set_input_tokens(each);
  usage.set_cache_read_tokens(2 * each);
  usage.set_cache_write_tokens(3 * each);
  usage.set_output_tokens(4 * each);
  return usage;
}

TEST(PricesTest, FindsAModelUnderItsProviderAndDateButNotUnderAPrefix) {
  const PriceTable prices = Prices();
  EXPECT_NE(FindPrice(prices, "Acme/Small-20260101"), nullptr);
  EXPECT_NE(FindPrice(prices, "small-2026-01-01"), nullptr);
  EXPECT_EQ(FindPrice(prices, "small-pro"), nullptr);
}

TEST(PricesTest, PricesAllFourBuckets) {
  const v1::Cost cost = CostOf({{"small", Tokens(1000)}}, true, ToMicros(9), Prices());
  EXPECT_EQ(cost.usd(), 4.321);
  EXPECT_EQ(cost.charged_usd(), 4.321);
}

TEST(PricesTest, OneUnpricedModelLeavesTheWholeSessionWithoutAPrice) {
  const v1::Cost cost =
      CostOf({{"small", Tokens(1)}, {"new", Tokens(1)}}, true, ToMicros(9), Prices());
  EXPECT_EQ(cost.basis(), v1::COST_BASIS_UNPRICED_MODEL);
  EXPECT_FALSE(cost.has_usd());
  EXPECT_EQ(cost.charged_usd(), 9);
}

TEST(PricesTest, PartialUsageOverTheReservationIsChargedInFull) {
  const v1::Cost cost = CostOf({{"small", Tokens(1000)}}, false, ToMicros(1), Prices());
  EXPECT_EQ(cost.basis(), v1::COST_BASIS_UNKNOWN_USAGE);
  EXPECT_EQ(cost.charged_usd(), 4.321);
}

}  // namespace
}  // namespace perch
