#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/status.h"
#include "base/verified_program.h"
#include "routing/paths/virtual_environment.h"

namespace perch {

// The digest that pins `binary`: the SHA-256 of the file or, for a script in a Python virtual
// environment, of that whole environment's manifest. `cache_directory` remembers the latter for as
// long as no file in it has changed. NOT_FOUND if `binary` is not an executable file.
// FAILED_PRECONDITION, with the cause, for an environment that a manifest cannot cover.
absl::StatusOr<std::string> DigestOfProgram(const std::string& binary,
                                            const std::string& cache_directory);

// A proxy whose digest matched its pin.
class PinnedProgram {
 public:
  // Fails as above. DATA_LOSS, with both digests, if it is not what `sha256` pins, or if that is
  // empty.
  static absl::StatusOr<PinnedProgram> Load(const std::string& binary, const std::string& sha256,
                                            const std::string& cache_directory);

  // As `perch::Spawn`, but `program.argv` has only the arguments.
  absl::StatusOr<pid_t> Spawn(Program program, std::vector<int> descriptors) const;

  // A file runs from a sealed copy, but a virtual environment runs in place. DATA_LOSS if it has
  // changed since Load.
  absl::Status CheckUnchanged() const;

 private:
  PinnedProgram() = default;

  // One of the two is set.
  std::optional<VerifiedProgram> file_;
  std::optional<VirtualEnvironment> environment_;
  std::string script_;
};

}  // namespace perch
