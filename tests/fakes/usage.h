#pragma once

#include <cstdint>

#include "tests/fakes/json.h"

namespace perch::fakes {

// Token counts in perch's four disjoint buckets.
struct Usage {
  uint64_t input = 0;
  uint64_t cache_read = 0;
  uint64_t cache_write = 0;
  uint64_t output = 0;

  uint64_t InputWithCache() const { return input + cache_read + cache_write; }

  // An invented price, since no real model ran.
  double CostUsd() const { return static_cast<double>(InputWithCache() + output) / 1e6; }

  Usage operator+(const Usage& other) const {
    return {input + other.input, cache_read + other.cache_read, cache_write + other.cache_write,
            output + other.output};
  }
};

// What the fakes report when a script gives no figures.
inline constexpr Usage kDefaultUsage{100, 40, 10, 20};

// An absent bucket is zero.
inline Usage ReadUsage(Fields& fields) {
  const auto bucket = [&fields](const char* name) {
    return fields.Integer(name, 0, uint64_t{1} << 53U).value_or(0);
  };
  return {bucket("input_tokens"), bucket("cache_read_tokens"), bucket("cache_write_tokens"),
          bucket("output_tokens")};
}

}  // namespace perch::fakes
