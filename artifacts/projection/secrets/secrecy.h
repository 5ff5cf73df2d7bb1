// Names that say what their value is, and values that live up to that.
#pragma once

#include "absl/strings/string_view.h"

namespace perch::secrets {

enum class Secrecy {
  kNone,
  // Often a map's key or a parser's token, so the value must be long and look generated.
  kPossible,
  // The same, but it may be short.
  kLikely,
  kCertain,
  // People choose these, so they may be short and plain.
  kPassword,
  // A scheme, then the credential.
  kAuthorization,
  // Pairs of a name and a value.
  kCookie,
};

// False for most words, and quickly. `word` is the last run of letters and digits in a name.
bool MayEndSecretName(absl::string_view word);

Secrecy SecrecyOf(absl::string_view name);

// A variable, template, path, type or mask that stands for the value, which is not empty.
bool IsStandIn(absl::string_view value);

// `is_literal` is false where the value may be an expression in code, or the next word of prose.
bool IsSecret(Secrecy secrecy, absl::string_view value, bool is_literal);

}  // namespace perch::secrets
