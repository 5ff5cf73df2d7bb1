#pragma once

#include "artifacts/projection/secrets/scan.h"
#include "artifacts/projection/secrets/secrecy.h"

namespace perch::secrets {

// Finds the values that a name gives away. Each call returns the end of what it found, or 0.
class NamedValues {
 public:
  explicit NamedValues(Scan& scan) : scan_(scan) {}

  // For a word that may be the last of such a name.
  size_t ReadAfter(size_t word_begin, size_t word_end);
  // For what may be a scheme and its credential.
  size_t ReadAuthorization(size_t begin);

 private:
  struct Name {
    absl::string_view text;
    Secrecy secrecy = Secrecy::kNone;
    // Of the word that the value is assigned to: this name, or the "value" that is paired with it.
    size_t begin = 0;
    size_t end = 0;

    bool is_variable() const { return std::ranges::none_of(text, absl::ascii_islower); }
  };

  size_t SignEnd(size_t name_end) const;
  size_t SkipAnnotation(size_t at) const;
  size_t ReadValue(Name name, size_t sign_end);
  size_t ReadBareValue(const Name& name, size_t begin, bool is_tight);
  size_t PastPunctuation(size_t end, const Name& name) const;
  size_t ReadPlainScalar(const Name& name, size_t begin);
  size_t ReadBlock(const Name& name, size_t indicator);
  size_t ReadCookies(size_t begin);
  size_t ReadElement(const Name& name);
  size_t ReadPairedValue(Name name);
  size_t ReadNetrcPassword(const Name& name);

  Scan& scan_;
  // A value that was found harmless is not read again from the middle.
  size_t no_value_before_ = 0;
};

}  // namespace perch::secrets
