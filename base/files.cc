#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <climits>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace perch {

std::string JoinPath(absl::string_view directory, absl::string_view name) {
  return absl::StrCat(directory, absl::EndsWith(directory, "/") ? "" : "/", name);
}

std::string ParentOf(absl::string_view path) {
  while (path.size() > 1 && path.back() == '/') path.remove_suffix(1);
  const size_t slash = path.rfind('/');
  if (slash == absl::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

bool PathExists(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0;
}

absl::StatusOr<std::string> RealPath(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) return ErrnoError(path);
  return std::string(resolved.data());
}

std::string PathThroughFd(int directory_fd, absl::string_view name) {
  return absl::StrCat("/proc/self/fd/", directory_fd, "/", name);
}

absl::StatusOr<UniqueFd> OpenFile(const std::string& path, int flags) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!fd.valid()) return ErrnoError(path);
  return fd;
}

absl::StatusOr<UniqueFd> OpenDirectory(const std::string& path) {
  return OpenFile(path, O_RDONLY | O_DIRECTORY);
}

absl::StatusOr<UniqueFd> MemoryFile(absl::string_view content) {
  UniqueFd fd(memfd_create("input", MFD_CLOEXEC));
  if (!fd.valid()) return ErrnoError("memfd_create");
  PERCH_RETURN_IF_ERROR(WriteAll(fd.get(), content));
  if (lseek(fd.get(), 0, SEEK_SET) != 0) return ErrnoError("lseek");
  return fd;
}

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("pipe");
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

absl::StatusOr<std::string> ReadAll(int fd, size_t max_bytes) {
  std::string content;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    if (count < 0) return ErrnoError("read");
    if (count == 0) return content;
    content.append(buffer.data(), count);
    if (content.size() > max_bytes) {
      return absl::OutOfRangeError(absl::StrCat("larger than the limit of ", max_bytes, " bytes"));
    }
  }
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<std::string> content = ReadAll(fd.get(), max_bytes);
  if (!content.ok()) return WithContext(path, content.status());
  return content;
}

absl::StatusOr<std::string> ReadAt(int fd, uint64_t offset, size_t length) {
  std::string data(length, '\0');
  size_t filled = 0;
  while (filled < length) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(fd, data.data() + filled, length - filled, offset + filled));
    if (count < 0) return ErrnoError("read");
    if (count == 0) break;
    filled += count;
  }
  data.resize(filled);
  return data;
}

absl::StatusOr<uint64_t> FileSize(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return ErrnoError("fstat");
  return info.st_size;
}

absl::Status WriteAll(int fd, absl::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (count < 0) return ErrnoError("write");
    data.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, absl::string_view content) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd fd, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC));
  return WithContext(path, WriteAll(fd.get(), content));
}

void ReleaseCacheBehind(int fd, uint64_t from, uint64_t to) {
  constexpr uint64_t kKeptBytes = 64 << 20;
  // The kernel frees only whole folios, which have up to 2 MiB.
  constexpr uint64_t kStepBytes = 4 << 20;
  const auto released = [](uint64_t offset) {
    return offset < kKeptBytes ? 0 : (offset - kKeptBytes) / kStepBytes * kStepBytes;
  };
  if (released(to) > released(from)) {
    posix_fadvise(fd, released(from), released(to) - released(from), POSIX_FADV_DONTNEED);
  }
}

absl::Status SyncFile(int fd) { return fdatasync(fd) == 0 ? absl::OkStatus() : ErrnoError("sync"); }

absl::Status SyncDirectory(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd fd, OpenDirectory(path));
  return fsync(fd.get()) == 0 ? absl::OkStatus() : ErrnoError(path);
}

absl::Status RenameDurably(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) return ErrnoError(to);
  return SyncDirectory(ParentOf(to));
}

absl::Status PublishFile(const std::string& path, absl::string_view content) {
  const std::string temporary = path + ".new";
  PERCH_ASSIGN_OR_RETURN(const UniqueFd fd, OpenFile(temporary, O_WRONLY | O_CREAT | O_TRUNC));
  PERCH_RETURN_IF_ERROR(WithContext(path, WriteAll(fd.get(), content)));
  PERCH_RETURN_IF_ERROR(WithContext(path, SyncFile(fd.get())));
  return RenameDurably(temporary, path);
}

absl::Status MakeDirectory(const std::string& path) {
  return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST ? absl::OkStatus() : ErrnoError(path);
}

absl::Status MakeDirectoriesDurably(const std::string& path) {
  std::vector<std::string> missing;
  for (std::string next = path; next != "/" && next != "." && !PathExists(next);
       next = ParentOf(next)) {
    missing.push_back(next);
  }
  for (auto directory = missing.rbegin(); directory != missing.rend(); ++directory) {
    PERCH_RETURN_IF_ERROR(MakeDirectory(*directory));
    PERCH_RETURN_IF_ERROR(SyncDirectory(ParentOf(*directory)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ListDirectory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return ErrnoError(path, error.value());
  return names;
}

absl::Status RemoveTree(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  return error ? ErrnoError(path, error.value()) : absl::OkStatus();
}

absl::StatusOr<uint64_t> FreeBytes(const std::string& path) {
  struct statvfs info{};
  if (statvfs(path.c_str(), &info) != 0) return ErrnoError(path);
  return uint64_t{info.f_bavail} * info.f_frsize;
}

absl::StatusOr<bool> TryLock(int fd) {
  if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  return ErrnoError("flock");
}

}  // namespace perch
