#include "supervisor/workspace/fetched_repository.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/text.h"
#include "executors/keeper/user_message.h"
#include "policy/git_url.h"
#include "supervisor/workspace/cache_directory.h"
#include "supervisor/workspace/file_tree.h"

namespace perch {
namespace {

// Where a fetch puts what is neither a branch nor a tag.
constexpr char kWantedRef[] = "refs/perch-wanted";

constexpr absl::Duration kTidyInterval = absl::Hours(24);

constexpr const char* kFetchSettings[] = {
    // What a launched session starts from must survive power loss.
    "core.fsync=all",
    "fetch.unpackLimit=1",
    // Only TidyIfDue collects, so that it fails no fetch and outlives no lock.
    "maintenance.auto=false",
    "gc.autoDetach=false",
};

bool IsFullCommitId(absl::string_view name) {
  return (name.size() == 40 || name.size() == 64) &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

// Whether fetching the branches and tags leaves it out.
bool IsOtherRef(absl::string_view name) {
  return name == "HEAD" ||
         (absl::StartsWith(name, "refs/") && !absl::StartsWith(name, "refs/heads/") &&
          !absl::StartsWith(name, "refs/tags/"));
}

// What a git that was killed leaves, and a later one would stop at or never remove.
void RemoveGitLeftovers(const std::string& repository) {
  std::vector<std::string> leftovers;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(repository, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string path = entry->path();
    const bool is_object = absl::StartsWith(path, JoinPath(repository, "objects/"));
    if (path.ends_with(".lock") || path == JoinPath(repository, "packed-refs.new") ||
        (is_object && (path.ends_with(".keep") || path.ends_with(".temp") ||
                       absl::StrContains(entry->path().filename().string(), "tmp")))) {
      leftovers.push_back(path);
    }
  }
  for (const std::string& path : leftovers) RemoveTree(path).IgnoreError();
}

// git syncs objects and refs, and not the files that make a directory a repository.
absl::Status PublishRepository(const std::string& draft, const std::string& path) {
  for (const char* name : {"HEAD", "config", "packed-refs", "shallow", "objects/info/alternates",
                           "objects/info", "objects/pack", "objects", "."}) {
    const UniqueFd file = OpenUntrusted(JoinPath(draft, name), O_RDONLY);
    if (file.valid()) PERCH_RETURN_IF_ERROR(SyncFile(file.get()));
  }
  return RenameDurably(draft, path);
}

class Fetcher {
 public:
  Fetcher(const Git& git, const store::v1::WorktreeRecord& worktree, const Allowance& allowance)
      : git_(git),
        allowance_(allowance),
        url_(worktree.git_url()),
        directory_(worktree.repository()),
        upstream_(JoinPath(directory_, "upstream.git")),
        local_(JoinPath(directory_, ".git")) {}

  absl::StatusOr<std::string> Fetch(const std::string& revision) {
    const std::string name(NameInRevision(revision));
    const std::string steps = revision.substr(std::min(name.size(), revision.size()));
    const std::string earlier_fetch = ReadNote("fetch-started");
    if (IsFullCommitId(name) && PathExists(local_) && HasAllOf(name)) {
      return Resolve(revision, revision);
    }

    PERCH_ASSIGN_OR_RETURN(lock_, LockCache(directory_, allowance_));
    RemoveGitLeftovers(upstream_);
    if (!PathExists(upstream_)) PERCH_RETURN_IF_ERROR(Clone());
    if (!PathExists(local_)) PERCH_RETURN_IF_ERROR(MakeLocal());
    const std::string wanted = IsOtherRef(name) ? name : "";
    // A fetch that began while this one waited is as fresh as its own would be.
    const std::string last_fetch = ReadNote("fetch-started");
    if (last_fetch == earlier_fetch || ReadNote("fetch-ended") != last_fetch + wanted) {
      PERCH_RETURN_IF_ERROR(Update(wanted));
    }
    // A server may also give a commit that no branch or tag reaches.
    if (IsFullCommitId(name) && !HasAllOf(name)) {
      const absl::Status updated = Update(name);
      if (absl::IsFailedPrecondition(updated)) return NoCommit(revision, updated.message());
      PERCH_RETURN_IF_ERROR(updated);
    }
    PERCH_ASSIGN_OR_RETURN(std::string commit,
                           Resolve(wanted.empty() ? revision : kWantedRef + steps, revision));
    if (!HasAllOf(commit)) return NoCommit(revision, "");
    return commit;
  }

  absl::Status CheckSubdirectory(const std::string& commit, const std::string& path) const {
    if (path.empty()) return absl::OkStatus();
    // A link is no tree, so this one cannot lead out of the worktree.
    if (Run(upstream_, {"cat-file", "-t", absl::StrCat(commit, ":", path)}).value_or("") ==
        "tree") {
      return absl::OkStatus();
    }
    PERCH_RETURN_IF_ERROR(allowance_.Check());
    return absl::FailedPreconditionError(
        absl::StrCat("the commit ", commit, " has no directory \"", OneLine(path, 200), "\""));
  }

  // Keeps a copy that is always in use from growing with each session. What fails waits for the
  // next time.
  void TidyIfDue(absl::Duration retention) {
    const bool expires = retention != absl::ZeroDuration();
    const absl::Duration interval = expires ? std::min(retention, kTidyInterval) : kTidyInterval;
    const std::string stamp = JoinPath(directory_, "tidied");
    if (TimeOfStamp(stamp) > absl::Now() - interval) return;
    if (!lock_.valid()) {
      absl::StatusOr<UniqueFd> lock = LockCache(directory_, Allowance(Allowance::kInterval, {}));
      if (!lock.ok()) return;
      lock_ = *std::move(lock);
    }
    if (!WriteUntrusted(stamp, "\n").ok()) return;
    if (expires) DropOldCommits(absl::Now() - retention).IgnoreError();
    Run(local_, {"gc", "--auto", "--quiet"}).IgnoreError();
    Run(upstream_, {"-c", "gc.cruftPacks=true", "gc", "--auto", "--quiet", "--prune=never"})
        .IgnoreError();
  }

 private:
  // Returns stdout without its last line feed. An empty `repository` is none.
  absl::StatusOr<std::string> Run(const std::string& repository,
                                  const std::vector<std::string>& arguments) const {
    std::vector<std::string> argv = {"git"};
    if (!repository.empty()) argv.push_back("--git-dir=" + repository);
    for (const char* setting : kFetchSettings) argv.insert(argv.end(), {"-c", setting});
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    PERCH_ASSIGN_OR_RETURN(Program program, git_.Prepare("/", std::move(argv)));
    // It has no terminal either.
    program.environment["GIT_ASKPASS"] = "";
    program.environment["SSH_ASKPASS_REQUIRE"] = "never";
    program.environment["GCM_INTERACTIVE"] = "never";
    PERCH_ASSIGN_OR_RETURN(std::string output,
                           RunTethered(std::move(program), lock_.get(), allowance_));
    if (output.ends_with('\n')) output.pop_back();
    return output;
  }

  std::string ReadNote(absl::string_view name) const {
    return ReadUntrusted(JoinPath(directory_, name), 4 << 10).value_or("");
  }

  absl::Status NoCommit(const std::string& revision, absl::string_view cause) const {
    PERCH_RETURN_IF_ERROR(allowance_.Check());
    return absl::FailedPreconditionError(
        absl::StrCat("it has no commit \"", OneLine(revision.empty() ? "HEAD" : revision, 80), "\"",
                     cause.empty() ? "" : ": ", cause));
  }

  // A fetch that was cut short can leave a commit without its files.
  bool HasAllOf(const std::string& id) const {
    return Run(upstream_, {"rev-list", "--quiet", "--objects", id, "--not", "--all", "--"}).ok();
  }

  absl::StatusOr<std::string> Resolve(const std::string& expression,
                                      const std::string& revision) const {
    absl::StatusOr<std::string> commit =
        Run(upstream_,
            {"rev-parse", "--verify", "--quiet", "--end-of-options", expression + "^{commit}"});
    if (commit.ok()) return commit;
    return NoCommit(revision, "");
  }

  // Not init and fetch, since only a clone takes on the repository's kind of object ids.
  absl::Status Clone() const {
    const std::string draft = upstream_ + ".new";
    PERCH_RETURN_IF_ERROR(ForceRemoveTree(draft));
    PERCH_RETURN_IF_ERROR(
        Run("", {"clone", "--quiet", "--bare", "--template=", "--", url_, draft}).status());
    return PublishRepository(draft, upstream_);
  }

  absl::Status MakeLocal() const {
    const std::string draft = local_ + ".new";
    PERCH_RETURN_IF_ERROR(ForceRemoveTree(draft));
    PERCH_ASSIGN_OR_RETURN(const std::string format,
                           Run(upstream_, {"rev-parse", "--show-object-format"}));
    PERCH_RETURN_IF_ERROR(
        Run(draft, {"init", "--quiet", "--bare", "--template=", "--object-format=" + format})
            .status());
    PERCH_RETURN_IF_ERROR(Run(draft, {"remote", "add", "--", "origin", url_}).status());
    PERCH_RETURN_IF_ERROR(
        WriteUntrusted(JoinPath(draft, "objects/info/alternates"), "../../upstream.git/objects\n"));
    PERCH_RETURN_IF_ERROR(CopyShallowList(draft));
    PERCH_RETURN_IF_ERROR(PublishRepository(draft, local_));
    CopyRefs().IgnoreError();
    return absl::OkStatus();
  }

  // Fetches every branch and tag, and `wanted` unless it is empty.
  absl::Status Update(const std::string& wanted) const {
    const std::string id = RandomId();
    PERCH_RETURN_IF_ERROR(WriteUntrusted(JoinPath(directory_, "fetch-started"), id));
    std::vector<std::string> arguments = {"fetch", "--quiet", "--prune", "--update-shallow"};
    arguments.insert(arguments.end(),
                     {"--no-recurse-submodules", "--no-write-fetch-head", "--", url_,
                      "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"});
    if (!wanted.empty()) arguments.push_back(absl::StrCat("+", wanted, ":", kWantedRef));
    PERCH_RETURN_IF_ERROR(Run(upstream_, arguments).status());
    PERCH_RETURN_IF_ERROR(CopyShallowList(local_));
    // A session can hold one of these refs, or have made one that is in the way.
    CopyRefs().IgnoreError();
    return WriteUntrusted(JoinPath(directory_, "fetch-ended"), id + wanted);
  }

  // The commits whose parents the server itself lacks.
  absl::Status CopyShallowList(const std::string& repository) const {
    const absl::StatusOr<std::string> list =
        ReadUntrusted(JoinPath(upstream_, "shallow"), 16 << 20);
    if (absl::IsNotFound(list.status())) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(list.status());
    const std::string draft = JoinPath(repository, "shallow.new");
    PERCH_RETURN_IF_ERROR(WriteUntrusted(draft, *list));
    return RenameDurably(draft, JoinPath(repository, "shallow"));
  }

  // Each name with its `field`.
  absl::StatusOr<std::map<std::string, std::string>> ListRefs(
      const std::string& repository, absl::string_view field,
      const std::vector<std::string>& patterns) const {
    std::vector<std::string> arguments = {"for-each-ref",
                                          absl::StrCat("--format=%(refname) %(", field, ")")};
    arguments.insert(arguments.end(), patterns.begin(), patterns.end());
    PERCH_ASSIGN_OR_RETURN(const std::string lines, Run(repository, arguments));
    std::map<std::string, std::string> refs;
    for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      refs.insert(std::pair<std::string, std::string>(absl::StrSplit(line, ' ')));
    }
    return refs;
  }

  // Not tethered: sessions work in that repository, so a lock that was left could not be cleared.
  absl::Status ChangeLocalRefs(std::string commands) const {
    if (commands.empty()) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(
        const Program update,
        git_.BoundTo(local_).Prepare("/", {"git", "update-ref", "--no-deref", "--stdin"}));
    return RunTool(update, {.input = std::move(commands)}).status();
  }

  // So that a session has the tags and origin/BRANCH, as in a clone.
  absl::Status CopyRefs() const {
    constexpr absl::string_view kOrigin = "refs/remotes/origin/";
    PERCH_ASSIGN_OR_RETURN(const auto fetched,
                           ListRefs(upstream_, "objectname", {"refs/heads", "refs/tags"}));
    PERCH_ASSIGN_OR_RETURN(auto known,
                           ListRefs(local_, "objectname", {std::string(kOrigin), "refs/tags"}));
    std::string updates;
    for (const auto& [name, id] : fetched) {
      absl::string_view branch = name;
      const std::string copy =
          absl::ConsumePrefix(&branch, "refs/heads/") ? absl::StrCat(kOrigin, branch) : name;
      if (known[copy] != id) absl::StrAppend(&updates, "update ", copy, " ", id, "\n");
      known.erase(copy);
    }
    std::string deletions;
    for (const auto& [name, id] : known) {
      if (absl::StartsWith(name, kOrigin)) absl::StrAppend(&deletions, "delete ", name, "\n");
    }
    // Apart, since one transaction cannot put a/b in the place of a.
    PERCH_RETURN_IF_ERROR(ChangeLocalRefs(std::move(deletions)));
    return ChangeLocalRefs(std::move(updates));
  }

  absl::Status DropOldCommits(absl::Time cutoff) const {
    PERCH_ASSIGN_OR_RETURN(const auto refs, ListRefs(local_, "committerdate:unix", {"refs/perch"}));
    std::string deletions;
    for (const auto& [ref, date] : refs) {
      const std::string worktree(absl::StripPrefix(ref, "refs/perch/").substr(0, kIdLength));
      int64_t seconds = 0;
      if (absl::SimpleAtoi(date, &seconds) && absl::FromUnixSeconds(seconds) < cutoff &&
          !PathExists(JoinPath(local_, "worktrees/" + worktree))) {
        absl::StrAppend(&deletions, "delete ", ref, "\n");
      }
    }
    return ChangeLocalRefs(std::move(deletions));
  }

  const Git& git_;
  const Allowance& allowance_;
  const std::string url_;
  const std::string directory_;
  const std::string upstream_;
  const std::string local_;
  UniqueFd lock_;
};

}  // namespace

absl::StatusOr<std::string> FetchCommit(const Git& git, const store::v1::WorktreeRecord& worktree,
                                        const std::string& revision, absl::Duration retention,
                                        const Allowance& allowance) {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(worktree.owner()));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd in_use, UseCache(worktree.repository(), allowance));
  Fetcher fetcher(git, worktree, allowance);
  PERCH_ASSIGN_OR_RETURN(std::string commit, fetcher.Fetch(revision));
  PERCH_RETURN_IF_ERROR(fetcher.CheckSubdirectory(commit, worktree.subdirectory()));
  fetcher.TidyIfDue(retention);
  return commit;
}

}  // namespace perch
