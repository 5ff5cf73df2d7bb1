// Files and directories. Descriptors are close-on-exec, new files and directories are for their
// owner alone, and an error names the path where there is one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"

namespace perch {

std::string JoinPath(absl::string_view directory, absl::string_view name);
std::string ParentOf(absl::string_view path);
bool PathExists(const std::string& path);
// The absolute path with every link resolved.
absl::StatusOr<std::string> RealPath(const std::string& path);
// A short path that reaches `name` in the open directory, for this process only.
std::string PathThroughFd(int directory_fd, absl::string_view name);

absl::StatusOr<UniqueFd> OpenFile(const std::string& path, int flags);
absl::StatusOr<UniqueFd> OpenDirectory(const std::string& path);
// An unnamed file in memory that holds `content` and is positioned at its start.
absl::StatusOr<UniqueFd> MemoryFile(absl::string_view content);

struct Pipe {
  UniqueFd read;
  UniqueFd write;
};
absl::StatusOr<Pipe> MakePipe();

// Reads to the end. OUT_OF_RANGE as soon as more than `max_bytes` have come.
absl::StatusOr<std::string> ReadAll(int fd, size_t max_bytes);
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes);
// Returns fewer than `length` bytes only at the end of the file.
absl::StatusOr<std::string> ReadAt(int fd, uint64_t offset, size_t length);
absl::StatusOr<uint64_t> FileSize(int fd);

absl::Status WriteAll(int fd, absl::string_view data);
// Creates or replaces the file. It does not survive power loss.
absl::Status WriteFile(const std::string& path, absl::string_view content);

// For one pass through a file, which has just moved from offset `from` to `to`: frees the page
// cache 64 MiB behind it. A huge file then reuses its pages and displaces no other file's, but
// a later pass reads the disk. Pages that are not yet written back stay.
void ReleaseCacheBehind(int fd, uint64_t from, uint64_t to);

// On OK the file's content survives power loss. Its name does once its directory is synced.
absl::Status SyncFile(int fd);
absl::Status SyncDirectory(const std::string& path);
// Renames a synced file. On OK the new name survives power loss.
absl::Status RenameDurably(const std::string& from, const std::string& to);
// After any crash, `path` has its old content or all of `content`. On OK, the latter.
absl::Status PublishFile(const std::string& path, absl::string_view content);

// Creates the directory if it is missing. Its name is not synced.
absl::Status MakeDirectory(const std::string& path);
// Creates the directory and its missing parents, so that they survive power loss.
absl::Status MakeDirectoriesDurably(const std::string& path);
absl::StatusOr<std::vector<std::string>> ListDirectory(const std::string& path);
// Removes a file or a whole directory, following no link. A missing path is OK.
absl::Status RemoveTree(const std::string& path);
// What an unprivileged user can still write on the file system of `path`.
absl::StatusOr<uint64_t> FreeBytes(const std::string& path);

// Takes an exclusive flock, which lasts until every copy of `fd` is closed. False if it is held.
absl::StatusOr<bool> TryLock(int fd);

}  // namespace perch
