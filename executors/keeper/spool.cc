#include "executors/keeper/spool.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>

namespace perch {
namespace {

constexpr size_t kReadBytes = 256 << 10;
// Write-back starts after this much, so that it overlaps with the output that follows.
constexpr uint64_t kWriteBackBytes = 4 << 20;

}  // namespace

absl::StatusOr<Spool> Spool::Open(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(UniqueFd file, OpenFile(path, O_WRONLY | O_CREAT | O_APPEND));
  PERCH_ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  if (fcntl(pipe.read.get(), F_SETFL, O_NONBLOCK) != 0) return ErrnoError("fcntl");
  return Spool(std::move(file), std::move(pipe));
}

uint64_t Spool::backlog() const {
  int bytes = 0;
  return ioctl(pipe_.read.get(), FIONREAD, &bytes) == 0 ? bytes : 0;
}

size_t Spool::Pump(uint64_t room, const Observer& observe) {
  if (blocked()) unwritten_ = std::string(Store(unwritten_));
  if (input() < 0) return 0;

  // Static, so that its pages cost nothing until a session prints that much.
  static std::array<char, kReadBytes> buffer;
  const ssize_t count = read(input(), buffer.data(), buffer.size());
  if (count == 0) pipe_.read.Reset();
  if (count <= 0) return 0;
  // Pipe memory is rationed per user, so only a session that fills its pipe gets a larger one.
  if (count == 64 << 10) fcntl(input(), F_SETPIPE_SZ, 1 << 20);

  const absl::string_view kept(buffer.data(), std::min<uint64_t>(count, room));
  observe(kept);
  unwritten_ = std::string(Store(kept));
  return count;
}

absl::string_view Spool::Store(absl::string_view bytes) {
  const uint64_t before = written_;
  while (!bytes.empty() && !failed()) {
    const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != ENOSPC && errno != EDQUOT) failure_ = ErrnoError("write");
    if (count <= 0) break;
    written_ += count;
    bytes.remove_prefix(count);
  }
  if (before / kWriteBackBytes != written_ / kWriteBackBytes) {
    const uint64_t start = before - before % kWriteBackBytes;
    sync_file_range(file_.get(), start, kWriteBackBytes, SYNC_FILE_RANGE_WRITE);
  }
  ReleaseCacheBehind(file_.get(), before, written_);
  return failed() ? "" : bytes;
}

absl::Status Spool::Sync() {
  PERCH_RETURN_IF_ERROR(failure_);
  if (dirty()) PERCH_RETURN_IF_ERROR(SyncFile(file_.get()));
  synced_ = written_;
  return absl::OkStatus();
}

}  // namespace perch
