// Stream sockets in a directory, whose path may be longer than a socket address. All are
// non-blocking.
#pragma once

#include "base/status.h"
#include "base/unique_fd.h"

namespace perch {

// Replaces any socket of that name.
absl::StatusOr<UniqueFd> ListenAt(int directory_fd, absl::string_view name);
absl::StatusOr<UniqueFd> ConnectAt(int directory_fd, absl::string_view name);

}  // namespace perch
