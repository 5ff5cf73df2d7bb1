#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/process.h"
#include "base/status.h"
#include "base/unique_fd.h"

namespace perch {

// A program whose SHA-256 matched its pin. It runs from a sealed copy in memory, so the bytes that
// run are the bytes that were hashed, whatever happens to the file. The pin does not cover shared
// libraries or a script's interpreter. Safe to call from any thread.
class VerifiedProgram {
 public:
  // `sha256` is in lower-case hex. NOT_FOUND if `path` is not an executable file that can be
  // opened. DATA_LOSS, with both digests, if its bytes are not the pinned ones.
  static absl::StatusOr<VerifiedProgram> Load(const std::string& path, const std::string& sha256);

  // As `perch::Spawn`, but `program.argv` has only the arguments. The child also inherits the copy,
  // as the descriptor after `descriptors`, since an interpreter reads its script from there.
  absl::StatusOr<pid_t> Spawn(Program program, std::vector<int> descriptors) const;

 private:
  VerifiedProgram(std::string path, UniqueFd copy);

  std::string path_;
  UniqueFd copy_;
};

}  // namespace perch
