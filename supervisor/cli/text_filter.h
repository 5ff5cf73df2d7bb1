#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace perch {

// StripControlCodes for a stream, whose chunks may split a character or an escape sequence.
class TextFilter {
 public:
  // The text that is complete so far.
  std::string Push(absl::string_view chunk);
  // What was held back, at the end of the stream.
  std::string Finish();

 private:
  std::string held_;
};

}  // namespace perch
