// The built-in scenarios as data: patterns, and how often each is printed.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "supervisor/canary/corpus/scenario.h"

namespace perch {

// In a pattern, «text» is a fact, and what stands between backticks is replaced:
//
//   10-99        a number in that range, with as many digits at least as the first has
//   a|b|c        one of these
//   noun, verb   a word; Noun and Verb start with a capital
//   person       a login name
//   hex 8        so many random hexadecimal digits; likewise base64 and bytes
//   time         the time of day, later each time; ms is its milliseconds
//   n            a number that counts the copies printed, from 1; n+1000 is 1000 more
//   x=FIELD      FIELD, which `x` then repeats
//   FIELD:12     FIELD, with blanks after it up to that width
struct Passage {
  int copies = 1;
  // Each copy is of one of these, at random.
  std::vector<std::string_view> patterns;
};

struct Recipe {
  std::string_view name;
  Scenario::Ending ending = Scenario::Ending::kSucceeded;
  // A recipe without facts makes an exact scenario.
  std::vector<Passage> passages;
};

// Records, tables, documents and binary content.
std::vector<Recipe> DataRecipes();
// Source files, and what git and search print about them.
std::vector<Recipe> SourceRecipes();
// What builds, tests and services print as they run.
std::vector<Recipe> RunRecipes();

// A scenario for every recipe. The result depends on `seed` alone, on any machine.
std::vector<Scenario> GenerateScenarios(uint64_t seed);

}  // namespace perch
