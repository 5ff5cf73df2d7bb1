#include "policy/prices.h"

namespace perch {

PriceTable DefaultPrices() {
  return {
      {"claude-sonnet-4-5", {3, 0.3, 3.75, 15}},
  };
}

}  // namespace perch
