#include "supervisor/workspace/snapshot.h"

#include <sys/stat.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/units.h"
#include "base/unix_user.h"

namespace perch {
namespace {

// $1 is the scratch directory, and $2 the size at which the archive is cut off. A copy of the index
// spares git from reading unchanged files, and keeps its time, by which git knows which of them to
// distrust. Entries marked assume-unchanged or skip-worktree are entered afresh, without the mark,
// except for the files that a sparse checkout leaves out. The last line is the tree.
constexpr char kSnapshotScript[] = R"sh(set -e
export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$1/index" LC_ALL=C
rm -f "$1/index" "$1/index.lock" "$1/incomplete" "$1/ignored.tar" "$1/unarchived"
cp -p "$GIT_DIR/index" "$1/index" || git read-tree HEAD || true
marks=hsS
if [ "$(git config --bool core.sparseCheckout)" = true ]; then marks=h; fi
git ls-files -z -v --stage >"$1/entries"
sed -z -n -i "s/^[$marks] //p" "$1/entries"
if [ -s "$1/entries" ]; then git update-index -z --index-info <"$1/entries"; fi
git add --all --sparse --ignore-errors || : >"$1/incomplete"
git ls-files -z --others --ignored --exclude-standard >"$1/ignored"
if [ -s "$1/ignored" ]; then
  { tar --create --null --files-from="$1/ignored" --file=- || : >"$1/unarchived"; } |
    head -c "$2" >"$1/ignored.tar"
  sync "$1/ignored" "$1/ignored.tar" "$1"
fi
git write-tree)sh";

// $1 is the scratch directory, and $2 the tree. git removes only the files that its index has.
constexpr char kRestoreScript[] = R"sh(set -e
export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$1/index"
rm -f "$1/index.lock"
git add --all --sparse --ignore-errors || true
git read-tree --reset -u --no-recurse-submodules "$2")sh";

}  // namespace

absl::StatusOr<Program> SnapshotProgram(const Git& git, const std::string& root,
                                        const std::string& scratch) {
  return git.Prepare(root, {"/bin/sh", "-c", kSnapshotScript, "snapshot", scratch,
                            absl::StrCat(kMaxArchiveBytes + 1)});
}

absl::StatusOr<TakenSnapshot> ReadSnapshot(const std::string& scratch, absl::string_view output) {
  output = absl::StripAsciiWhitespace(output);
  TakenSnapshot snapshot{.tree = std::string(output.substr(output.rfind('\n') + 1)),
                         .complete = !PathExists(JoinPath(scratch, "incomplete"))};
  if (!snapshot.complete) snapshot.unstored = "git could not read every file";

  PERCH_ASSIGN_OR_RETURN(const std::string ignored,
                         ReadUntrusted(JoinPath(scratch, "ignored"), 256 << 20));
  if (ignored.empty()) return snapshot;
  const std::string archive = JoinPath(scratch, "ignored.tar");
  struct stat info{};
  const bool exists = stat(archive.c_str(), &info) == 0;
  if (info.st_size > kMaxArchiveBytes) {
    snapshot.unstored = absl::StrCat("its ignored files exceed ", FormatSize(kMaxArchiveBytes));
  } else if (!exists || PathExists(JoinPath(scratch, "unarchived"))) {
    snapshot.unstored = "its ignored files could not be archived";
  } else {
    snapshot.ignored_archive = archive;
    // git lists a repository as one directory. Its history may be somewhere else.
    if (absl::StrContains(ignored, absl::string_view("/\0", 2))) {
      snapshot.unstored = "its ignored files include a repository";
    }
  }
  return snapshot;
}

absl::Status RestoreSnapshot(const Git& git, const std::string& root, const std::string& scratch,
                             const std::string& tree) {
  PERCH_ASSIGN_OR_RETURN(const Program restore, git.Prepare(root, {"/bin/sh", "-c", kRestoreScript,
                                                                   "restore", scratch, tree}));
  return RunTool(restore).status();
}

}  // namespace perch
