#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

inline constexpr absl::string_view kMask = "[masked]";

// Bytes `begin` up to `end` of a text: not empty, within one line, and whole characters.
struct Credential {
  size_t begin = 0;
  size_t end = 0;
};

// Whatever has the form of a credential, in order and not touching. Of a private key, each line of
// its body is one. `text` is valid UTF-8 without control codes. Takes linear time.
std::vector<Credential> FindCredentials(absl::string_view text);

// Replaces what FindCredentials finds with kMask.
std::string MaskCredentials(absl::string_view text);

}  // namespace perch
