#include "supervisor/workspace/file_tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/sha256.h"

namespace perch {
namespace {

using Visitor = std::function<void(const std::string& path, const struct stat& info)>;

// In a fixed order, and a directory before it is listed. Skips what cannot be read.
void Walk(const std::string& root, const Visitor& visit) {
  std::vector<std::string> pending{root};
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) continue;
    visit(path, info);
    if (!S_ISDIR(info.st_mode)) continue;
    std::vector<std::string> names = ListDirectory(path).value_or(std::vector<std::string>());
    std::sort(names.begin(), names.end());
    for (const std::string& name : names) pending.push_back(JoinPath(path, name));
  }
}

}  // namespace

std::string DigestOfTree(const std::string& root) {
  Sha256 digest;
  Walk(root, [&](const std::string& path, const struct stat& info) {
    digest.Update(absl::StrCat(path.size() - root.size(), ":", path.substr(root.size()), " ",
                               info.st_mode, " "));
    // A file that came and went changes its directory's time, and leaves nothing to keep.
    if (S_ISDIR(info.st_mode)) return;
    digest.Update(
        absl::StrCat(info.st_size, " ", info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec, " "));
  });
  return digest.Finish();
}

bool TreeWrittenSince(const std::string& root, absl::Time time) {
  bool written = false;
  Walk(root, [&](const std::string&, const struct stat& info) {
    // Both times, since a program can put one in the future, and a new hard link moves the other.
    written |= !S_ISDIR(info.st_mode) && absl::TimeFromTimespec(info.st_mtim) > time &&
               absl::TimeFromTimespec(info.st_ctim) > time;
  });
  return written;
}

absl::Status ForceRemoveTree(const std::string& root) {
  if (RemoveTree(root).ok()) return absl::OkStatus();
  Walk(root, [](const std::string& path, const struct stat& info) {
    if (S_ISDIR(info.st_mode)) chmod(path.c_str(), S_IRWXU);
  });
  return RemoveTree(root);
}

}  // namespace perch
