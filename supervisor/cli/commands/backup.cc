// backup and restore.
#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "supervisor/backup/restore.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"

namespace perch {
namespace {

// A private file that takes the place of `path` only once it is whole and synced.
class DraftFile {
 public:
  explicit DraftFile(std::string path) : path_(std::move(path)) {}
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile() {
    if (is_named_) unlink(draft_.c_str());
  }

  absl::Status Open() {
    struct stat info{};
    if (path_.empty() || (stat(path_.c_str(), &info) == 0 && !S_ISREG(info.st_mode))) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", path_, "\" is not a plain file; name one, or - for standard output"));
    }
    // Without a name, so that a kill leaves nothing. Not every file system offers that.
    absl::StatusOr<UniqueFd> file = OpenFile(ParentOf(path_), O_WRONLY | O_TMPFILE);
    if (!file.ok()) {
      file = OpenFile(draft_, O_WRONLY | O_CREAT | O_EXCL);
      is_named_ = file.ok();
    }
    PERCH_RETURN_IF_ERROR(WithContext("cannot write " + path_, file.status()));
    file_ = *std::move(file);
    return absl::OkStatus();
  }

  // A call that lost its connection starts over, at offset 0.
  absl::Status Write(uint64_t offset, absl::string_view bytes) const {
    if (offset == 0 && (ftruncate(file_.get(), 0) != 0 || lseek(file_.get(), 0, SEEK_SET) != 0)) {
      return ErrnoError(path_);
    }
    return WithContext(path_, WriteAll(file_.get(), bytes));
  }

  absl::Status Publish() {
    PERCH_RETURN_IF_ERROR(WithContext(path_, SyncFile(file_.get())));
    const std::string self = absl::StrCat("/proc/self/fd/", file_.get());
    if (!is_named_ &&
        linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return ErrnoError(draft_);
    }
    is_named_ = true;
    return RenameDurably(draft_, path_);
  }

 private:
  const std::string path_;
  const std::string draft_ = JoinPath(ParentOf(path_), ".perch-backup-" + RandomId());
  UniqueFd file_;
  bool is_named_ = false;
};

std::string Describe(const v1::BackupSummary& summary) {
  return absl::StrCat(
      "the backup of ",
      absl::FormatTime("%Y-%m-%d %H:%M UTC", FromProto(summary.create_time()), absl::UTCTimeZone()),
      ", with ", Counted(summary.artifacts(), "artifact"), " and ",
      Counted(summary.unfinished_sessions(), "unfinished session"));
}

ExitCode NoteDamage(const v1::BackupSummary& summary, Console& err) {
  if (summary.damaged_artifacts() == 0) return ExitCode::kOk;
  err.Note(absl::StrCat(Counted(summary.damaged_artifacts(), "artifact"),
                        " did not read back from the store, and will not from this backup: ",
                        absl::StrJoin(summary.damaged_refs(), " ")));
  return ExitCode::kNotSucceeded;
}

absl::StatusOr<ExitCode> BackUp(Context& context) {
  const std::string& path = context.operands.words[0];
  std::optional<DraftFile> file;
  if (path != "-") {
    PERCH_RETURN_IF_ERROR(file.emplace(path).Open());
  } else if (context.out.is_terminal() || context.json) {
    return absl::InvalidArgumentError(
        "with -, standard output must be a file or a pipe, without --json");
  }
  std::optional<v1::BackupSummary> summary;
  uint64_t size = 0;
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      v1::CreateBackupRequest(),
      [&](const v1::CreateBackupResponse& piece) -> absl::StatusOr<bool> {
        if (!file && piece.offset() != size) {
          return absl::UnavailableError("lost the daemon during the backup; run it again");
        }
        PERCH_RETURN_IF_ERROR(file ? file->Write(piece.offset(), piece.data())
                                   : WriteAll(STDOUT_FILENO, piece.data()));
        size = piece.offset() + piece.data().size();
        if (piece.has_summary()) summary = piece.summary();
        return true;
      }));
  if (!summary) return absl::DataLossError("the daemon ended the backup before its summary");
  if (!file) return NoteDamage(*summary, context.err);
  PERCH_RETURN_IF_ERROR(file->Publish());
  return context.Print(
      *summary,
      absl::StrCat(OneLine(path, 4096), " (", FormatSize(size), ") is ", Describe(*summary), "\n"),
      NoteDamage(*summary, context.err));
}

std::string Render(const v1::RestoreReport& report, const Home& home) {
  std::string text =
      absl::StrCat("restored ", Describe(report.backup()), ", into ", OneLine(home.directory, 4096),
                   "\nmarked ", Counted(report.lost_sessions(), "session"),
                   " LOST that may have run since; their keys launch nothing\n");
  for (const v1::ClosedChat& closed : report.closed_chats()) {
    const std::string chat = absl::StrCat(closed.tenant(), "/", closed.name());
    absl::StrAppend(&text, "closed the chat ", OneLine(chat, 400),
                    ", since a backup has no worktrees; its next session starts a new one\n");
  }
  for (const std::string& warning : report.warnings()) {
    absl::StrAppend(&text, OneLine(warning, 4096), "\n");
  }
  return text;
}

absl::StatusOr<ExitCode> Restore(bool only_check, Context& context) {
  const std::string& path = context.operands.words[0];
  if (!only_check && !ValueOf(CurrentEnvironment(), "PERCH_ADDRESS").empty()) {
    return absl::InvalidArgumentError(
        "a restore writes to a home on this machine, not through a daemon: unset PERCH_ADDRESS");
  }
  UniqueFd file;
  if (path != "-") {
    PERCH_ASSIGN_OR_RETURN(file, OpenFile(path, O_RDONLY));
  }
  const int fd = file.valid() ? file.get() : STDIN_FILENO;
  if (only_check) {
    const absl::StatusOr<v1::BackupSummary> summary = CheckBackup(fd);
    PERCH_RETURN_IF_ERROR(WithContext(path, summary.status()));
    return context.Print(*summary, Describe(*summary) + ", is whole\n",
                         NoteDamage(*summary, context.err));
  }
  const absl::StatusOr<v1::RestoreReport> report = RestoreBackup(fd, context.home);
  PERCH_RETURN_IF_ERROR(WithContext("cannot restore " + path, report.status()));
  return context.Print(*report, Render(*report, context.home),
                       NoteDamage(report->backup(), context.err));
}

}  // namespace

Command BackupCommand() {
  return {
      .name = "backup",
      .summary = "Copy the whole store to a file, while sessions go on",
      .usage = "(FILE | -)",
      .min_operands = 1,
      .max_operands = 1,
      .examples = {"perch backup perch.tar", "perch backup - | zstd > perch.tar.zst"},
      .run = BackUp,
  };
}

Command RestoreCommand() {
  const auto only_check = std::make_shared<bool>();
  return {
      .name = "restore",
      .summary = "Make a new home's store from a backup; unfinished sessions become LOST",
      .usage = "(FILE | -)",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--check", "", "Only read it against its checksums", only_check.get()}},
      .examples = {"PERCH_HOME=/srv/perch perch restore perch.tar",
                   "perch restore --check perch.tar"},
      .run = [only_check](Context& context) { return Restore(*only_check, context); },
  };
}

}  // namespace perch
