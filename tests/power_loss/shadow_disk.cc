// An LD_PRELOAD library that keeps what a disk must keep through a power loss, and nothing more: a
// file's content as of its last sync, and a directory's entries as of its last sync. Neither
// implies the other.
//
//   PERCH_CRASH_DISK      the directory whose syncs are recorded
//   PERCH_CRASH_SHADOW    the directory that holds the records
//   PERCH_CRASH_UNSYNCED  a glob: syncs of files and directories with such a name do nothing
//
// The shadow has one record for each inode, named by Identity(), and "root" for the top directory.
// A file's record is its content. A directory's is a list of "KIND IDENTITY NAME\0", where KIND is
// "d" or "f". Once the shadow has a file "off", the power is gone: no sync returns again. A crash
// point turns the power off, so that the disk is as it was at that very point.

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/unique_fd.h"

namespace perch {
namespace {

// A record that is silently missing would be blamed on the program under test.
void Require(bool ok, const char* what) {
  if (ok) return;
  std::perror((std::string("shadow disk: ") + what).c_str());
  std::abort();
}

std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string InShadow(const std::string& name) { return Setting("PERCH_CRASH_SHADOW") + "/" + name; }

UniqueFd Open(const std::string& path, int flags) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0600));
  Require(fd.valid(), path.c_str());
  return fd;
}

std::string LinkTo(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

std::string PathOf(int fd) {
  std::array<char, PATH_MAX> path{};
  return readlink(LinkTo(fd).c_str(), path.data(), path.size() - 1) > 0 ? path.data() : "";
}

struct statx Describe(int fd) {
  struct statx info{};
  Require(statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_BTIME, &info) == 0, "statx");
  return info;
}

// Follows an inode through renames. Its number alone passes to the next file that is created, so
// this adds the time of birth and, where the file system has one, the handle with its generation.
std::string Identity(int fd) {
  const struct statx info = Describe(fd);
  std::string identity = std::to_string(info.stx_ino) + "-" +
                         std::to_string(info.stx_btime.tv_sec) + "." +
                         std::to_string(info.stx_btime.tv_nsec);
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> buffer{};
  auto* handle = reinterpret_cast<file_handle*>(buffer.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  if (name_to_handle_at(fd, "", handle, &mount, AT_EMPTY_PATH) != 0) return identity;
  const std::string bytes(buffer.data() + sizeof(file_handle), handle->handle_bytes);
  return identity + "-" + std::to_string(std::hash<std::string>()(bytes));
}

void CopyContent(int fd, int record) {
  // The program's own descriptor may be write-only.
  const UniqueFd file = Open(LinkTo(fd), O_RDONLY);
  ssize_t count = 0;
  while ((count = sendfile(record, file.get(), nullptr, 1 << 30)) > 0) continue;
  Require(count == 0, "copy");
}

void CopyEntries(int fd, int record) {
  DIR* directory = opendir(LinkTo(fd).c_str());
  Require(directory != nullptr, "opendir");
  std::string entries;
  while (const dirent* entry = readdir(directory)) {
    const std::string name = entry->d_name;
    // Closing any other kind of descriptor would release the program's record locks on the file.
    const UniqueFd child(openat(fd, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (name == "." || name == ".." || !child.valid()) continue;
    const mode_t mode = Describe(child.get()).stx_mode;
    if (!S_ISDIR(mode) && !S_ISREG(mode)) continue;
    entries += (S_ISDIR(mode) ? "d " : "f ") + Identity(child.get()) + " " + name + '\0';
  }
  closedir(directory);
  Require(write(record, entries.data(), entries.size()) == std::ssize(entries), "write");
}

void Record(int fd, const std::string& name) {
  // One sync at a time over all processes, or an older copy could replace a newer one.
  const UniqueFd lock = Open(InShadow("lock"), O_RDONLY | O_CREAT);
  Require(TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) == 0, "flock");
  const UniqueFd record = Open(InShadow("new"), O_WRONLY | O_CREAT | O_TRUNC);
  (S_ISDIR(Describe(fd).stx_mode) ? CopyEntries : CopyContent)(fd, record.get());
  while (access(InShadow("off").c_str(), F_OK) == 0) pause();
  Require(rename(InShadow("new").c_str(), InShadow(name).c_str()) == 0, "rename");
  // A child between fork and exec shares the lock, which closing would leave held.
  flock(lock.get(), LOCK_UN);
}

int Sync(int fd, int system_call) {
  const std::string disk = Setting("PERCH_CRASH_DISK");
  const std::string path = PathOf(fd);
  if (disk.empty() || !(path + "/").starts_with(disk + "/")) return syscall(system_call, fd);
  const std::string name = path.substr(path.rfind('/') + 1);
  if (fnmatch(Setting("PERCH_CRASH_UNSYNCED").c_str(), name.c_str(), 0) != 0) {
    Record(fd, path == disk ? "root" : Identity(fd));
  }
  return 0;
}

}  // namespace
}  // namespace perch

extern "C" int fsync(int fd) { return perch::Sync(fd, SYS_fsync); }

extern "C" int fdatasync(int fd) { return perch::Sync(fd, SYS_fdatasync); }

// Only a crash point raises SIGKILL.
extern "C" int raise(int signal) noexcept {
  if (signal == SIGKILL) perch::Open(perch::InShadow("off"), O_WRONLY | O_CREAT);
  return pthread_kill(pthread_self(), signal) == 0 ? 0 : -1;
}
