#include "supervisor/workspace/cache_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/unix_user.h"
#include "supervisor/workspace/file_tree.h"

namespace perch {
namespace {

constexpr absl::string_view kRemovedSuffix = ".removed";

absl::Status AwaitFlock(int fd, int kind, const Allowance& allowance) {
  while (flock(fd, kind | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) return ErrnoError("flock");
    PERCH_RETURN_IF_ERROR(allowance.Check());
    absl::SleepFor(Allowance::kInterval);
  }
  return absl::OkStatus();
}

bool IsStillAt(int fd, const std::string& path) {
  struct stat held{};
  struct stat named{};
  return fstat(fd, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

absl::Status NoteUse(const std::string& directory) {
  return WriteUntrusted(JoinPath(directory, "used"), "\n");
}

// One that a person has deleted does not count.
bool HasWorktree(const std::string& directory) {
  const std::string records = JoinPath(directory, ".git/worktrees");
  const std::vector<std::string> names =
      ListDirectory(records).value_or(std::vector<std::string>());
  return std::ranges::any_of(names, [&](const std::string& name) {
    const std::string link =
        ReadUntrusted(JoinPath(records, name + "/gitdir"), 8 << 10).value_or("");
    return !link.empty() && PathExists(ParentOf(link));
  });
}

absl::StatusOr<bool> RemoveIfUnused(const std::string& directory, absl::Time cutoff,
                                    bool is_needed) {
  const UniqueFd held = OpenUntrusted(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!held.valid() || !TryLock(held.get()).value_or(false)) return false;
  if (is_needed || HasWorktree(directory)) {
    PERCH_RETURN_IF_ERROR(NoteUse(directory));
    return false;
  }
  if (TimeOfStamp(JoinPath(directory, "used")) >= cutoff) return false;
  // So that a crash leaves no half of a repository under a name that is used.
  const std::string removed = directory + "." + RandomId() + std::string(kRemovedSuffix);
  PERCH_RETURN_IF_ERROR(RenameDurably(directory, removed));
  PERCH_RETURN_IF_ERROR(ForceRemoveTree(removed));
  return true;
}

}  // namespace

absl::StatusOr<UniqueFd> UseCache(const std::string& directory, const Allowance& allowance) {
  for (;;) {
    PERCH_RETURN_IF_ERROR(allowance.Check());
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(directory));
    UniqueFd held = OpenUntrusted(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!held.valid() && errno == ENOENT) continue;
    if (!held.valid()) return ErrnoError(directory);
    PERCH_RETURN_IF_ERROR(AwaitFlock(held.get(), LOCK_SH, allowance));
    if (!IsStillAt(held.get(), directory)) continue;
    PERCH_RETURN_IF_ERROR(NoteUse(directory));
    return held;
  }
}

absl::StatusOr<UniqueFd> LockCache(const std::string& directory, const Allowance& allowance) {
  const std::string path = JoinPath(directory, "lock");
  UniqueFd lock = OpenUntrusted(path, O_RDWR | O_CREAT);
  if (!lock.valid()) return ErrnoError(path);
  PERCH_RETURN_IF_ERROR(AwaitFlock(lock.get(), LOCK_EX, allowance));
  return lock;
}

absl::Time TimeOfStamp(const std::string& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) return absl::InfinitePast();
  return absl::TimeFromTimespec(info.st_mtim);
}

absl::StatusOr<int> RemoveUnusedCaches(const std::string& parent, absl::Time cutoff,
                                       const std::set<std::string>& needed) {
  const absl::StatusOr<std::vector<std::string>> names = ListDirectory(parent);
  if (absl::IsNotFound(names.status())) return 0;
  PERCH_RETURN_IF_ERROR(names.status());
  int count = 0;
  absl::Status status;
  for (const std::string& name : *names) {
    const std::string directory = JoinPath(parent, name);
    if (absl::EndsWith(name, kRemovedSuffix)) {
      status.Update(ForceRemoveTree(directory));
      continue;
    }
    const absl::StatusOr<bool> removed =
        RemoveIfUnused(directory, cutoff, needed.contains(directory));
    status.Update(removed.status());
    if (removed.value_or(false)) ++count;
  }
  PERCH_RETURN_IF_ERROR(status);
  return count;
}

}  // namespace perch
