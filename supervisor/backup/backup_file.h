// A backup as a tar file: a header, members with their checksums, and a summary. libarchive stays
// behind this header. docs/formats.md has the format.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/sha256.h"
#include "base/status.h"
#include "perch/v1/backup_service.pb.h"

struct archive;

namespace perch {

inline constexpr uint32_t kBackupVersion = 1;

// Members under this are pages of the journal. Any other is a file, named as in the home.
inline constexpr absl::string_view kJournalMembers = "journal/";

// Whether a backup may have such a member. None leads out of a directory.
bool IsMemberName(const std::string& name);

// The lines that `sha256sum` would print for the members.
class MemberSums {
 public:
  void Update(absl::string_view bytes) { member_.Update(bytes); }
  void EndMember(const std::string& name);
  size_t waiting() const { return waiting_; }
  // The lines since the last call.
  std::string Take();
  // Of all that was taken. Call it once.
  std::string Finish() { return all_.Finish(); }

 private:
  Sha256 member_;
  Sha256 all_;
  std::string lines_;
  size_t waiting_ = 0;
};

class BackupFileWriter {
 public:
  // `header` has the versions and the time.
  explicit BackupFileWriter(const v1::BackupSummary& header);
  BackupFileWriter(const BackupFileWriter&) = delete;
  BackupFileWriter& operator=(const BackupFileWriter&) = delete;

  // Exactly `size` bytes must follow, and then EndMember.
  void BeginMember(const std::string& name, uint64_t size);
  void Append(absl::string_view bytes);
  void EndMember();
  void AddMember(const std::string& name, absl::string_view content);
  // Ends the file with `summary`, to which it adds the checksum.
  void Finish(v1::BackupSummary& summary);

  size_t output_size() const { return output_.size(); }
  // The file's bytes since the last call.
  std::string TakeOutput() { return std::exchange(output_, {}); }

 private:
  void AddUnsummed(const std::string& name, absl::string_view content);
  void AddSums();

  // Before `tar_`, which writes to it as it is destroyed.
  std::string output_;
  const std::unique_ptr<archive, int (*)(archive*)> tar_;
  const int64_t unix_seconds_;
  std::string member_;
  MemberSums sums_;
  uint64_t sum_files_ = 0;
};

// Reads from start to end, so a pipe will do. What it gives can be trusted only once NextMember has
// given nothing. DATA_LOSS says whether the file is cut short, damaged or no backup.
class BackupFileReader {
 public:
  explicit BackupFileReader(int fd);
  BackupFileReader(const BackupFileReader&) = delete;
  BackupFileReader& operator=(const BackupFileReader&) = delete;

  // Call it first. FAILED_PRECONDITION for a backup of a later release.
  absl::Status ReadHeader();
  // Its name passes IsMemberName.
  absl::StatusOr<std::optional<std::string>> NextMember();
  // The next piece of that member, valid until the next call. Empty at its end.
  absl::StatusOr<absl::string_view> Read();
  // All of a member that is no file of the home, and so is small.
  absl::StatusOr<std::string> ReadWhole();

  // The header, and at the end the whole summary.
  const v1::BackupSummary& summary() const { return summary_; }

 private:
  absl::Status Advance();
  absl::Status ReadEnd();
  absl::Status Failure() const;

  const int fd_;
  const std::unique_ptr<archive, int (*)(archive*)> tar_;
  std::string input_;
  // Why there is no more input, once that is so.
  absl::Status input_end_;
  std::string piece_;
  std::string member_;
  bool is_summed_ = false;
  MemberSums sums_;
  v1::BackupSummary summary_;
};

}  // namespace perch
