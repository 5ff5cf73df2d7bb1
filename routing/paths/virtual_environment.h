#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/status.h"

namespace perch {

// A Python virtual environment as it was when it was hashed.
class VirtualEnvironment {
 public:
  // VENV, if `script` is VENV/bin/NAME and VENV/pyvenv.cfg exists. `script` has its links resolved.
  static std::optional<std::string> RootOf(const std::string& script);

  // Reads every file, unless `cache_directory` shows that none has changed since that was last
  // done. Any number of processes may share the directory, and one that cannot be written only
  // costs time. FAILED_PRECONDITION, with the cause, if the manifest cannot cover what Python would
  // load. ABORTED if the files keep changing.
  static absl::StatusOr<VirtualEnvironment> Hash(const std::string& root,
                                                 const std::string& cache_directory);

  const std::string& digest() const { return digest_; }

  // Runs `script` with `program`'s arguments, and with no code from the user's site directory, the
  // PYTHON variables or a `__pycache__`, none of which the digest covers.
  Program Wrap(const std::string& script, Program program) const;

  // DATA_LOSS if a file has come, gone or been written to since, even with the same content.
  absl::Status CheckUnchanged() const;

 private:
  VirtualEnvironment() = default;

  std::string root_;
  std::string cache_directory_;
  std::string stamp_;
  std::string digest_;
};

}  // namespace perch
