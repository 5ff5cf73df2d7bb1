// Error handling: absl::Status for what the world can cause, PERCH_CHECK for our own bugs.
#pragma once

#include <cerrno>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace perch {

// "`what`: <the system's words for `error_number`>", with the matching code.
absl::Status ErrnoError(absl::string_view what, int error_number = errno);

// `status` with "`context`: " before its message. OK stays OK.
absl::Status WithContext(absl::string_view context, const absl::Status& status);

[[noreturn]] void FailCheck(const char* condition, const char* file, int line);

}  // namespace perch

#define PERCH_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::perch::FailCheck(#condition, __FILE_NAME__, __LINE__))

#define PERCH_RETURN_IF_ERROR(expression)                               \
  do {                                                                  \
    if (absl::Status perch_status = (expression); !perch_status.ok()) { \
      return perch_status;                                              \
    }                                                                   \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and declarations.
#define PERCH_CONCAT_INNER(a, b) a##b
#define PERCH_CONCAT(a, b) PERCH_CONCAT_INNER(a, b)
#define PERCH_ASSIGN_OR_RETURN_INNER(result, target, expression) \
  auto result = (expression);                                    \
  if (!result.ok()) return result.status();                      \
  target = *std::move(result)
#define PERCH_ASSIGN_OR_RETURN(target, expression) \
  PERCH_ASSIGN_OR_RETURN_INNER(PERCH_CONCAT(perch_result_, __LINE__), target, expression)
// NOLINTEND(bugprone-macro-parentheses)
