#pragma once

#include <string>

#include "base/files.h"
#include "base/status.h"

namespace perch {

// The private directory that lasts as long as one conversation: a chat, or else a session. Nothing
// in it is synced, since losing it costs only a cold prompt cache.
class Lease {
 public:
  // Creates it if it is missing. One of a later release is refused, and left as it is.
  static absl::StatusOr<Lease> Open(const std::string& directory);

  std::string PathOf(absl::string_view name) const { return JoinPath(directory_, name); }

  // `length` hex digits that depend only on `content` and this lease, and tell nothing of either.
  std::string Derive(absl::string_view content, size_t length) const;

 private:
  Lease(std::string directory, std::string secret)
      : directory_(std::move(directory)), secret_(std::move(secret)) {}

  std::string directory_;
  std::string secret_;
};

}  // namespace perch
