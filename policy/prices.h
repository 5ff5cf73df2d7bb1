// What tokens cost, and what a budget is charged for them.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <string>

#include "perch/v1/session.pb.h"

namespace perch {

// US dollars for a million tokens.
struct Price {
  double input = 0;
  double cache_read = 0;
  double cache_write = 0;
  double output = 0;
};

// By model, in lower case.
using PriceTable = std::map<std::string, Price>;
using UsageByModel = std::map<std::string, v1::Usage>;

PriceTable DefaultPrices();

// Tries the name as it is, then without a "provider/" prefix and a "[1m]" suffix, then without a
// date. Null if the
// model has no price.
const Price* FindPrice(const PriceTable& prices, const std::string& model);

// Budgets are summed in whole millionths of a dollar, so that no rounding builds up.
inline int64_t ToMicros(double usd) { return std::llround(usd * 1e6); }
inline double ToUsd(int64_t micros) { return static_cast<double>(micros) / 1e6; }

// The cost of a launched session. Unless `usage` is `complete` and all of it has a price, the
// charge is at least the reservation.
v1::Cost CostOf(const UsageByModel& usage, bool complete, int64_t reservation_micros,
                const PriceTable& prices);

}  // namespace perch
