// The manifest of a Python virtual environment. docs/pins.md gives its format.
#pragma once

#include <string>

#include "base/status.h"

namespace perch {

// What the file system says about the entries of a manifest, without their content being read.
struct ManifestStamp {
  // Covers each entry's path, inode, size, mtime and ctime.
  std::string digest;
  // The file system seems to keep whole seconds only.
  bool has_coarse_times = false;
};

// `root` is absolute, with its links resolved. FAILED_PRECONDITION, with the cause, if Python would
// load code from a place that the manifest leaves out. Memory grows with the largest directory
// only.
absl::StatusOr<ManifestStamp> StampOfManifest(const std::string& root);

// The SHA-256 of the manifest. It reads every file.
absl::StatusOr<std::string> DigestOfManifest(const std::string& root);

}  // namespace perch
