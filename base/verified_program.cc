#include "base/verified_program.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/sha256.h"

namespace perch {
namespace {

constexpr uint64_t kMaxProgramBytes = 1 << 30;
constexpr size_t kPieceBytes = 256 << 10;
// MFD_EXEC, which the headers of Linux before 6.3 lack.
constexpr unsigned kExecutable = 0x10;

absl::StatusOr<UniqueFd> SealedCopy(int file) {
  PERCH_ASSIGN_OR_RETURN(uint64_t left, FileSize(file));
  if (left > kMaxProgramBytes) return absl::OutOfRangeError("a pinned program has at most 1 GiB");

  constexpr unsigned kFlags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  UniqueFd copy(memfd_create("pinned", kFlags | kExecutable));
  if (!copy.valid() && errno == EINVAL) copy.Reset(memfd_create("pinned", kFlags));
  if (!copy.valid()) return ErrnoError("cannot make an executable copy in memory");

  while (left > 0) {
    const ssize_t count = TEMP_FAILURE_RETRY(sendfile(copy.get(), file, nullptr, left));
    if (count < 0) return ErrnoError("cannot copy it into memory");
    if (count == 0) break;
    left -= count;
  }
  constexpr int kSeals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
  if (fcntl(copy.get(), F_ADD_SEALS, kSeals) != 0) return ErrnoError("cannot seal its copy");
  return copy;
}

absl::StatusOr<std::string> Digest(int file) {
  Sha256 hash;
  for (uint64_t offset = 0;; offset += kPieceBytes) {
    PERCH_ASSIGN_OR_RETURN(const std::string piece, ReadAt(file, offset, kPieceBytes));
    hash.Update(piece);
    if (piece.size() < kPieceBytes) return hash.Finish();
  }
}

}  // namespace

VerifiedProgram::VerifiedProgram(std::string path, UniqueFd copy)
    : path_(std::move(path)), copy_(std::move(copy)) {}

absl::StatusOr<VerifiedProgram> VerifiedProgram::Load(const std::string& path,
                                                      const std::string& sha256) {
  PERCH_ASSIGN_OR_RETURN(std::string found, FindProgram(path, "", "/"));
  const absl::StatusOr<UniqueFd> file = OpenFile(found, O_RDONLY | O_NONBLOCK);
  if (!file.ok()) return absl::NotFoundError(file.status().message());

  absl::StatusOr<UniqueFd> copy = SealedCopy(file->get());
  if (!copy.ok()) return WithContext(path, copy.status());
  // Hashed only once it is sealed.
  PERCH_ASSIGN_OR_RETURN(const std::string actual, Digest(copy->get()));
  if (actual != sha256) {
    return absl::DataLossError(
        absl::StrCat(path, " has SHA-256 ", actual, ", but the pin is ", sha256));
  }
  return VerifiedProgram(std::move(found), *std::move(copy));
}

absl::StatusOr<pid_t> VerifiedProgram::Spawn(Program program, std::vector<int> descriptors) const {
  program.argv.insert(program.argv.begin(), absl::StrCat("/proc/self/fd/", descriptors.size()));
  descriptors.push_back(copy_.get());
  absl::StatusOr<pid_t> pid = perch::Spawn(program, descriptors);
  if (!pid.ok()) return WithContext(path_, pid.status());
  return pid;
}

}  // namespace perch
