#include "routing/paths/file_digest.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/files.h"
#include "base/sha256.h"

namespace perch {

absl::StatusOr<std::string> DigestOfFile(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY | O_NONBLOCK));
  Sha256 hash;
  std::array<char, 32 << 10> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (count < 0) return ErrnoError(path);
    if (count == 0) return hash.Finish();
    hash.Update(absl::string_view(buffer.data(), count));
  }
}

}  // namespace perch
