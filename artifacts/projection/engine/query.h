#pragma once

#include <string>
#include <vector>

#include "artifacts/projection/window.h"

namespace perch {

// Adds weight where a text has the words that its reader asked about, in any format. Case is
// ignored, and rare words count most. One object sees every window of one text, in order.
class Query {
 public:
  explicit Query(absl::string_view query);

  void Choose(const Window& window, std::vector<Pick>& picks);

 private:
  struct Term {
    std::string text;
    // How many places in the windows so far have it.
    uint64_t places = 0;
  };

  std::vector<Term> terms_;
  // How many places those windows have: a place is a line, or a stretch of a long one.
  uint64_t places_ = 0;
  std::string lower_case_;
};

}  // namespace perch
