// The version of a stored format or of a protocol. Each release reads every earlier one.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {

// FAILED_PRECONDITION if `found` is later than `known`. `what` is the subject of a sentence.
inline absl::Status CheckVersion(absl::string_view what, uint32_t found, uint32_t known) {
  if (found <= known) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(what, " has version ", found,
                                                    ", and this release reads up to ", known,
                                                    ": use the later release that wrote it"));
}

// The same for a version in decimal digits. DATA_LOSS for any other text.
inline absl::Status CheckVersion(absl::string_view what, absl::string_view found, uint32_t known) {
  if (uint32_t number = 0; absl::SimpleAtoi(found, &number))
    return CheckVersion(what, number, known);
  return absl::DataLossError(absl::StrCat(what, " has a version that is not a number"));
}

// The same for the file `format` in `directory`. Returns whether there is one. An empty file, which
// a power loss can leave, counts as none.
inline absl::StatusOr<bool> CheckVersionFile(absl::string_view what, const std::string& directory,
                                             uint32_t known) {
  const absl::StatusOr<std::string> text = ReadFile(JoinPath(directory, "format"), 1024);
  if (text.ok() ? text->empty() : absl::IsNotFound(text.status())) return false;
  PERCH_RETURN_IF_ERROR(text.status());
  PERCH_RETURN_IF_ERROR(CheckVersion(what, *text, known));
  return true;
}

}  // namespace perch
