#include "supervisor/workspace/checkout.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"

namespace perch {

absl::StatusOr<std::string> ResolveDirectory(const std::string& path) {
  if (faccessat(AT_FDCWD, JoinPath(path, ".").c_str(), X_OK, AT_EACCESS) != 0) {
    const bool missing = errno == ENOENT;
    const absl::Status cause = ErrnoError(absl::StrCat("cannot work in ", path));
    return absl::FailedPreconditionError(
        missing ? absl::StrCat("the directory ", path, " does not exist") : cause.message());
  }
  return RealPath(path);
}

std::string CheckoutOf(const std::string& directory) {
  for (std::string root = directory; root != "/"; root = ParentOf(root)) {
    if (PathExists(JoinPath(root, ".git"))) return root;
  }
  return directory;
}

std::optional<absl::string_view> PathWithin(absl::string_view directory, absl::string_view path) {
  absl::ConsumeSuffix(&directory, "/");
  if (!absl::ConsumePrefix(&path, directory)) return std::nullopt;
  if (!path.empty() && !absl::ConsumePrefix(&path, "/")) return std::nullopt;
  return path;
}

bool CheckoutsOverlap(absl::string_view a, absl::string_view b) {
  return PathWithin(a, b) || PathWithin(b, a);
}

}  // namespace perch
