#pragma once

#include <cstdint>
#include <limits>

#include "perch/v1/outcome.pb.h"

namespace perch {

// Adds figures that an agent reported to `total`, which stops at the largest number.
inline void AddReportedUsage(const v1::Usage& usage, v1::Usage& total) {
  const auto sum = [](uint64_t a, uint64_t b) {
    return a + b < a ? std::numeric_limits<uint64_t>::max() : a + b;
  };
  total.set_input_tokens(sum(total.input_tokens(), usage.input_tokens()));
  total.set_cache_read_tokens(sum(total.cache_read_tokens(), usage.cache_read_tokens()));
  total.set_cache_write_tokens(sum(total.cache_write_tokens(), usage.cache_write_tokens()));
  total.set_output_tokens(sum(total.output_tokens(), usage.output_tokens()));
  total.set_basis(v1::USAGE_BASIS_REPORTED);
}

}  // namespace perch
