#include "supervisor/workspace/commits.h"

#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/unix_user.h"

namespace perch {
namespace {

// The fewest commits that reach all the visited ones which no lasting ref reaches.
absl::StatusOr<std::set<std::string>> AbandonedTips(const Git& git, const std::string& records,
                                                    const std::string& base_commit) {
  PERCH_ASSIGN_OR_RETURN(std::string visited, VisitedCommits(git, records));
  // The excluded refs go with the worktree, or with the next `git stash pop`.
  PERCH_ASSIGN_OR_RETURN(
      const Program list,
      git.Prepare(records,
                  {"git", "rev-list", "--parents", "--ignore-missing", "--stdin", "--not",
                   base_commit, "--exclude=refs/worktree/*", "--exclude=refs/bisect/*",
                   "--exclude=refs/rewritten/*", "--exclude=refs/stash", "--glob=refs/*"}));
  PERCH_ASSIGN_OR_RETURN(const std::string lines, RunTool(list, {.input = std::move(visited)}));
  std::set<std::string> tips;
  std::vector<std::string> parents;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> commits = absl::StrSplit(line, ' ');
    tips.insert(commits.front());
    parents.insert(parents.end(), commits.begin() + 1, commits.end());
  }
  for (const std::string& parent : parents) tips.erase(parent);
  return tips;
}

}  // namespace

absl::StatusOr<std::string> VisitedCommits(const Git& git, const std::string& records) {
  std::string commits = git.Run(records, {"rev-parse", "--verify", "HEAD"}).value_or("");
  // The file where there is one, since git shows no reflog while HEAD is on an unborn branch.
  const absl::StatusOr<std::string> log = ReadUntrusted(JoinPath(records, "logs/HEAD"), 256 << 20);
  if (absl::IsNotFound(log.status())) {
    return commits + git.Run(records, {"rev-list", "--walk-reflogs", "HEAD"}).value_or("");
  }
  PERCH_RETURN_IF_ERROR(log.status());
  for (const absl::string_view line : absl::StrSplit(*log, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 2));
    if (fields.size() == 3) absl::StrAppend(&commits, fields[0], "\n", fields[1], "\n");
  }
  return commits;
}

absl::StatusOr<std::string> KeepCommits(const Git& git, const std::string& records,
                                        const store::v1::WorktreeRecord& worktree) {
  std::string ref = absl::StrCat("refs/perch/", worktree.name());
  const std::string left = absl::StrCat(ref, "-left/");
  const absl::StatusOr<std::string> head = git.Line(records, {"rev-parse", "--verify", "HEAD"});
  const bool moved = head.ok() && *head != worktree.base_commit();
  // First, since in a chat this can abandon what the ref reached after the previous turn.
  if (moved) PERCH_RETURN_IF_ERROR(git.Run(records, {"update-ref", ref, *head}).status());
  PERCH_ASSIGN_OR_RETURN(const std::set<std::string> tips,
                         AbandonedTips(git, records, worktree.base_commit()));
  for (const std::string& tip : tips) {
    PERCH_RETURN_IF_ERROR(git.Run(records, {"update-ref", left + tip, tip}).status());
  }
  if (moved) return ref;
  return git.Line(records, {"for-each-ref", "--count=1", "--sort=-committerdate",
                            "--format=%(refname)", ref, left});
}

}  // namespace perch
