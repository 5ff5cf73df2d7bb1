// What a request may say about a repository that the daemon fetches. Each refusal is
// INVALID_ARGUMENT.
#pragma once

#include <string>

#include "base/status.h"

namespace perch {

// Takes https, http, ssh, git and file URLs, and [USER@]HOST:PATH. It refuses what git could read
// as an option, a helper program or another place than the text shows. A refusal never quotes the
// URL, which may hold a secret.
absl::Status CheckGitUrl(absl::string_view url);

// A name, such as a branch, a tag, a ref or a commit id, and then any steps such as "~2". Empty
// is OK.
absl::Status CheckGitRevision(absl::string_view revision);
// The name in that. "HEAD" for an empty one.
absl::string_view NameInRevision(absl::string_view revision);

// A path inside a repository, without "." and needless slashes. Empty for the root.
absl::StatusOr<std::string> CleanSubdirectory(absl::string_view path);

// A pattern is a URL, "*", or the start of a URL up to a "/" or ":" and then "*".
absl::Status CheckGitUrlPattern(absl::string_view pattern);
// `url` has passed CheckGitUrl. A lone "*" takes in no file URL.
bool GitUrlMatches(absl::string_view pattern, absl::string_view url);

}  // namespace perch
