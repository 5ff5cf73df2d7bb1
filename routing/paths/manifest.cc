#include "routing/paths/manifest.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/text.h"
#include "routing/paths/file_digest.h"

namespace perch {
namespace {

constexpr char kBytecodeDirectory[] = "__pycache__";
constexpr size_t kMaxSettingsBytes = 1 << 20;
constexpr size_t kMaxQuotedBytes = 300;

struct ManifestEntry {
  std::string path;
  absl::string_view kind;
  // A link's text, and for one that stays inside, where it ends up.
  std::string target;
  std::string destination;
  // Set if the entry stands for the content of the file that `path` leads to.
  bool has_content = false;
  struct stat info{};
};

struct OpenLevel {
  std::string prefix;
  UniqueFd directory;
  // Those still to visit, the next one last.
  std::vector<std::string> names;
};

absl::Status Refusal(absl::string_view root, absl::string_view path, absl::string_view cause) {
  return absl::FailedPreconditionError(
      absl::StrCat("the virtual environment ", root,
                   " cannot be pinned: ", OneLine(path, kMaxQuotedBytes), " ", cause));
}

// Whether the manifest has whatever is at the normalised absolute `path`.
bool IsCovered(absl::string_view root, absl::string_view path) {
  const std::string with_slash = JoinPath(path, "");
  absl::string_view rest = with_slash;
  return absl::ConsumePrefix(&rest, JoinPath(root, "")) &&
         !absl::StrContains(absl::StrCat("/", rest), absl::StrCat("/", kBytecodeDirectory, "/"));
}

absl::Status DescribeLink(const std::string& root, ManifestEntry& entry) {
  const std::string path = JoinPath(root, entry.path);
  std::error_code error;
  entry.target = std::filesystem::read_symlink(path, error);
  if (error) return ErrnoError(path, error.value());

  const absl::StatusOr<std::string> destination = RealPath(path);
  if (!destination.ok()) {
    entry.kind = "dangling";
    return absl::OkStatus();
  }
  if (IsCovered(root, *destination)) {
    entry.kind = "link";
    entry.destination = absl::StrCat(".", destination->substr(root.size()));
    return absl::OkStatus();
  }
  if (stat(path.c_str(), &entry.info) != 0) return ErrnoError(path);
  if (!S_ISREG(entry.info.st_mode)) {
    return Refusal(root, entry.path,
                   absl::StrCat("links to ", S_ISDIR(entry.info.st_mode) ? "the directory " : "",
                                OneLine(*destination, kMaxQuotedBytes), ", which is outside it"));
  }
  entry.kind = "outside";
  entry.has_content = true;
  return absl::OkStatus();
}

absl::StatusOr<OpenLevel> EnterDirectory(const std::string& root, std::string prefix) {
  const std::string path = JoinPath(root, prefix);
  PERCH_ASSIGN_OR_RETURN(UniqueFd directory, OpenDirectory(path));
  PERCH_ASSIGN_OR_RETURN(std::vector<std::string> names, ListDirectory(path));
  std::ranges::sort(names, std::greater<>());
  return OpenLevel{std::move(prefix), std::move(directory), std::move(names)};
}

absl::Status ForEachEntry(const std::string& root,
                          absl::FunctionRef<absl::Status(const ManifestEntry&)> visit) {
  std::vector<OpenLevel> levels;
  PERCH_ASSIGN_OR_RETURN(levels.emplace_back(), EnterDirectory(root, ""));
  while (!levels.empty()) {
    OpenLevel& level = levels.back();
    if (level.names.empty()) {
      levels.pop_back();
      continue;
    }
    const std::string name = std::move(level.names.back());
    level.names.pop_back();

    ManifestEntry entry;
    entry.path = level.prefix + name;
    if (fstatat(level.directory.get(), name.c_str(), &entry.info, AT_SYMLINK_NOFOLLOW) != 0) {
      return ErrnoError(JoinPath(root, entry.path));
    }
    if (S_ISDIR(entry.info.st_mode)) {
      if (name == kBytecodeDirectory) continue;
      PERCH_ASSIGN_OR_RETURN(levels.emplace_back(), EnterDirectory(root, entry.path + "/"));
      continue;
    }
    if (S_ISLNK(entry.info.st_mode)) {
      PERCH_RETURN_IF_ERROR(DescribeLink(root, entry));
    } else if (S_ISREG(entry.info.st_mode)) {
      entry.kind = "file";
      entry.has_content = true;
    } else {
      return Refusal(root, entry.path, "is neither a file, a link nor a directory");
    }
    PERCH_RETURN_IF_ERROR(visit(entry));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ReadSettingLines(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxSettingsBytes));
  return std::vector<std::string>(absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty()));
}

// Python takes the last value, and includes the system's packages if there is none.
absl::Status CheckIsolated(const std::string& root, const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const auto lines, ReadSettingLines(JoinPath(root, path)));
  bool isolated = false;
  for (const std::string& line : lines) {
    const std::pair<absl::string_view, absl::string_view> setting =
        absl::StrSplit(line, absl::MaxSplits('=', 1));
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(setting.first),
                               "include-system-site-packages")) {
      isolated = absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(setting.second), "false");
    }
  }
  if (isolated) return absl::OkStatus();
  return Refusal(root, path, "does not say include-system-site-packages = false");
}

// Each line of a .pth file is a comment, code that starts with "import", or a place to import from.
absl::Status CheckSearchPaths(const std::string& root, const std::string& path) {
  const std::filesystem::path file = JoinPath(root, path);
  PERCH_ASSIGN_OR_RETURN(const auto lines, ReadSettingLines(file));
  for (const std::string& text : lines) {
    const absl::string_view line = absl::StripTrailingAsciiWhitespace(StripBom(text));
    if (line.empty() || line.front() == '#') continue;
    if (absl::StartsWith(line, "import ") || absl::StartsWith(line, "import\t")) {
      if (!absl::StrContains(line, "editable")) continue;
      return Refusal(root, path, "belongs to an editable install, whose code is kept elsewhere");
    }
    const std::string place = (file.parent_path() / std::string(line)).lexically_normal();
    if (!IsCovered(root, RealPath(place).value_or(place))) {
      return Refusal(
          root, path,
          absl::StrCat("leads to ", OneLine(place, kMaxQuotedBytes), ", which is outside it"));
    }
  }
  return absl::OkStatus();
}

// Looks into the files that tell Python where to find code.
absl::Status CheckSelfContained(const std::string& root, const ManifestEntry& entry) {
  const std::string& path = entry.path;
  if (path == "pyvenv.cfg" || path == "bin/pyvenv.cfg") return CheckIsolated(root, path);
  if (absl::EndsWith(path, "._pth") && ParentOf(path) == "bin") {
    return Refusal(root, path, "replaces the interpreter's search path");
  }
  // Elsewhere the suffix means nothing to Python, and model weights have it too.
  if (absl::EndsWith(path, ".pth") && absl::EndsWith(ParentOf(path), "-packages") &&
      entry.kind != "dangling") {
    return CheckSearchPaths(root, path);
  }
  return absl::OkStatus();
}

void AddFields(std::initializer_list<absl::string_view> fields, Sha256& hash) {
  for (const absl::string_view field : fields) {
    hash.Update(field);
    hash.Update(absl::string_view("\0", 1));
  }
}

}  // namespace

absl::StatusOr<ManifestStamp> StampOfManifest(const std::string& root) {
  Sha256 hash;
  bool has_coarse_times = true;
  PERCH_RETURN_IF_ERROR(ForEachEntry(root, [&](const ManifestEntry& entry) {
    const struct stat& info = entry.info;
    AddFields(
        {entry.path, entry.kind, entry.target, entry.destination,
         absl::StrCat(info.st_ino, " ", info.st_size, " ", info.st_mtim.tv_sec, " ",
                      info.st_mtim.tv_nsec, " ", info.st_ctim.tv_sec, " ", info.st_ctim.tv_nsec)},
        hash);
    if (entry.kind == "file" && info.st_ctim.tv_nsec != 0) has_coarse_times = false;
    return CheckSelfContained(root, entry);
  }));
  return ManifestStamp{.digest = hash.Finish(), .has_coarse_times = has_coarse_times};
}

absl::StatusOr<std::string> DigestOfManifest(const std::string& root) {
  Sha256 hash;
  PERCH_RETURN_IF_ERROR(ForEachEntry(root, [&](const ManifestEntry& entry) -> absl::Status {
    std::string content = entry.destination;
    if (entry.has_content) {
      PERCH_ASSIGN_OR_RETURN(content, DigestOfFile(JoinPath(root, entry.path)));
    }
    AddFields({entry.path, entry.kind, entry.target, content}, hash);
    return absl::OkStatus();
  }));
  return hash.Finish();
}

}  // namespace perch
