#include "base/user_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {
namespace {

// Gives a new file its content, and the owner and mode of `original`.
absl::Status FillLike(const struct stat& original, int fd, absl::string_view content) {
  if (fchown(fd, original.st_uid, original.st_gid) != 0 ||
      fchmod(fd, original.st_mode & ALLPERMS) != 0) {
    return ErrnoError("cannot keep its owner and mode");
  }
  PERCH_RETURN_IF_ERROR(WriteAll(fd, content));
  return SyncFile(fd);
}

// No name ends as the file's does, so nothing loads a backup in its place.
absl::StatusOr<std::string> WriteBackup(const std::string& path, const struct stat& original,
                                        absl::string_view content) {
  for (int number = 1;; ++number) {
    std::string name =
        absl::StrCat(path, ".original", number == 1 ? "" : absl::StrCat(".", number));
    const absl::StatusOr<UniqueFd> file = OpenFile(name, O_WRONLY | O_CREAT | O_EXCL);
    if (absl::IsAlreadyExists(file.status())) continue;
    PERCH_RETURN_IF_ERROR(file.status());
    absl::Status written = FillLike(original, file->get(), content);
    if (written.ok()) written = SyncDirectory(ParentOf(path));
    if (written.ok()) return name;
    unlink(name.c_str());
    return WithContext(name, written);
  }
}

}  // namespace

absl::StatusOr<std::string> ReadRegularFile(const std::string& path, size_t max_bytes) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY | O_NONBLOCK));
  struct stat info{};
  if (fstat(file.get(), &info) != 0) return ErrnoError(path);
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError(path + " is not a regular file");
  absl::StatusOr<std::string> text = ReadAll(file.get(), max_bytes);
  if (absl::IsOutOfRange(text.status())) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is larger than ", max_bytes >> 10, " KiB"));
  }
  PERCH_RETURN_IF_ERROR(WithContext(path, text.status()));
  return text;
}

absl::StatusOr<std::string> ReplaceUserFile(const std::string& path, absl::string_view before,
                                            absl::string_view after, Backup backup) {
  const std::string target = RealPath(path).value_or(path);
  // On the directory, since the file itself is replaced.
  PERCH_ASSIGN_OR_RETURN(const UniqueFd lock, OpenDirectory(ParentOf(target)));
  if (TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) return ErrnoError(ParentOf(target));
  struct stat original{};
  if (lstat(target.c_str(), &original) != 0) {
    if (errno != ENOENT || !before.empty()) return ErrnoError(path);
    PERCH_RETURN_IF_ERROR(PublishFile(target, after));
    return "";
  }
  if (access(target.c_str(), W_OK) != 0) return ErrnoError(path);
  const absl::StatusOr<std::string> now = ReadFile(target, before.size());
  if (!now.ok() && !absl::IsOutOfRange(now.status())) return now.status();
  if (!now.ok() || *now != before) {
    return absl::AbortedError(path + " changed meanwhile, so nothing was written; try again");
  }

  std::string temporary = target + ".XXXXXX";
  const UniqueFd file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot write beside " + path);
  absl::Cleanup discard = [&temporary] { unlink(temporary.c_str()); };
  PERCH_RETURN_IF_ERROR(WithContext(path, FillLike(original, file.get(), after)));
  std::string kept;
  if (backup == Backup::kKeep) {
    PERCH_ASSIGN_OR_RETURN(kept, WriteBackup(target, original, before));
  }
  PERCH_RETURN_IF_ERROR(RenameDurably(temporary, target));
  std::move(discard).Cancel();
  return kept;
}

}  // namespace perch
