#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/files.h"
#include "base/status.h"

namespace perch {

// Copies one pipe into one file. While the disk is full it holds what it could not write and reads
// no more, so the writer waits and no byte is lost.
class Spool {
 public:
  // Creates the file if it is missing.
  static absl::StatusOr<Spool> Open(const std::string& path);

  // For the child. Close ours once it has been spawned.
  int writer() const { return pipe_.write.get(); }
  void CloseWriter() { pipe_.write.Reset(); }

  // What to wait on for more, or -1 if Pump would not read.
  int input() const { return blocked() ? -1 : pipe_.read.get(); }
  bool blocked() const { return !unwritten_.empty(); }
  // How much waits in the pipe.
  uint64_t backlog() const;

  // A write failed for another reason than space, so nothing more is stored.
  bool failed() const { return !failure_.ok(); }

  // Reads once without blocking, and returns how many bytes came. The first `room` of them are
  // stored and shown to `observe`, and the rest dropped.
  using Observer = std::function<void(absl::string_view)>;
  size_t Pump(uint64_t room, const Observer& observe);

  bool dirty() const { return synced_ < written_; }
  uint64_t synced() const { return synced_; }
  // Fails if a write has. After an error the file is not whole, and no later sync can be trusted.
  absl::Status Sync();

 private:
  Spool(UniqueFd file, Pipe pipe) : file_(std::move(file)), pipe_(std::move(pipe)) {}

  // Returns what the disk did not take.
  absl::string_view Store(absl::string_view bytes);

  UniqueFd file_;
  Pipe pipe_;
  std::string unwritten_;
  uint64_t written_ = 0;
  uint64_t synced_ = 0;
  absl::Status failure_;
};

}  // namespace perch
