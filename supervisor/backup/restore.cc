#include "supervisor/backup/restore.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/crash_point.h"
#include "base/proto_time.h"
#include "perch/store/v1/backup_records.pb.h"
#include "supervisor/backup/backup_file.h"
#include "supervisor/canary/canaries.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/sessions/chats.h"
#include "supervisor/sessions/lifecycle.h"

namespace perch {
namespace {

absl::Status UnpackPage(BackupFileReader& reader, const std::string& name, Database& database) {
  PERCH_ASSIGN_OR_RETURN(const std::string bytes, reader.ReadWhole());
  store::v1::JournalPage page;
  if (!page.ParseFromString(bytes)) {
    return absl::DataLossError(absl::StrCat("the backup is damaged: ", name, " does not parse"));
  }
  Batch batch;
  for (store::v1::JournalPage::Entry& entry : *page.mutable_entries()) {
    batch.Put(std::move(*entry.mutable_key()), std::move(*entry.mutable_value()));
  }
  return database.Write(batch, Durability::kSynced);
}

absl::Status UnpackFile(BackupFileReader& reader, const std::string& path) {
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(ParentOf(path)));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL));
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const absl::string_view piece, reader.Read());
    if (piece.empty()) return WithContext(path, SyncFile(file.get()));
    PERCH_RETURN_IF_ERROR(WithContext(path, WriteAll(file.get(), piece)));
  }
}

absl::Status Unpack(BackupFileReader& reader, const Home& draft) {
  PERCH_ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, Database::Open(draft.journal()));
  std::set<std::string> folders;
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const std::optional<std::string> name, reader.NextMember());
    if (!name) break;
    if (absl::StartsWith(*name, kJournalMembers)) {
      PERCH_RETURN_IF_ERROR(UnpackPage(reader, *name, *database));
      continue;
    }
    const std::string path = JoinPath(draft.directory, *name);
    PERCH_RETURN_IF_ERROR(UnpackFile(reader, path));
    folders.insert(ParentOf(path));
  }
  for (const std::string& folder : folders) PERCH_RETURN_IF_ERROR(SyncDirectory(folder));
  return absl::OkStatus();
}

// Ends, in the unpacked store, all that may have gone on after the backup. No record is left that
// names a worktree to remove: it and its entry in the repository may be another home's.
class Settlement {
 public:
  Settlement(Services& services, v1::RestoreReport& report)
      : services_(services),
        report_(report),
        scheduler_(services.config(), nullptr),
        chats_(services, scheduler_),
        canaries_(*services.database) {}

  absl::Status Run() {
    PERCH_RETURN_IF_ERROR(CloseChatsWithWorktrees());
    PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> ids, services_.journal.FindLaunchable());
    for (const std::string& id : ids) PERCH_RETURN_IF_ERROR(MarkLost(id));
    report_.set_lost_sessions(ids.size());
    return absl::OkStatus();
  }

 private:
  absl::Status CloseChatsWithWorktrees() {
    Batch batch;
    PERCH_ASSIGN_OR_RETURN(const auto closed, services_.journal.LoadClosedChats());
    for (const store::v1::ChatRecord& chat : closed) Journal::ForgetClosedChat(chat, batch);
    PERCH_ASSIGN_OR_RETURN(const auto open, services_.journal.LoadChats());
    for (const store::v1::ChatRecord& chat : open) {
      if (!chat.has_worktree()) continue;
      Journal::CloseChat(chat, batch);
      Journal::ForgetClosedChat(chat, batch);
      ChatStyles::Forget(chat.tenant(), chat.chat().name(), batch);
      v1::ClosedChat& named = *report_.add_closed_chats();
      named.set_tenant(chat.tenant());
      named.set_name(chat.chat().name());
    }
    return services_.database->Write(batch, Durability::kSynced);
  }

  absl::Status MarkLost(const std::string& id) {
    PERCH_ASSIGN_OR_RETURN(store::v1::SessionRecord record, services_.journal.Load(id));
    const v1::SessionState before = record.session().state();
    const bool was_admitted = !IsTerminal(before) && before != v1::SESSION_STATE_QUEUED;
    const std::string day = record.budget_day();
    // Or a long queue would use up the budget.
    if (!was_admitted) record.clear_reservation_micros();
    record.clear_user();
    record.clear_worktree();
    record.mutable_session()->clear_worktree();

    Ending ending{.lost = keeper::v1::StartMarker(), .restored_as = Explain(before)};
    PERCH_ASSIGN_OR_RETURN(const Result result, BuildResult(services_, std::move(record), ending));
    const v1::Session& session = result.record.session();
    Batch batch;
    Journal::Save(result.record, before, batch);
    if (was_admitted) PERCH_RETURN_IF_ERROR(chats_.EndTurn(result, batch));
    PERCH_RETURN_IF_ERROR(canaries_.NoteResult(session, batch));
    if (was_admitted && session.has_cost()) {
      PERCH_ASSIGN_OR_RETURN(const int64_t spent,
                             services_.journal.LoadSpend(session.tenant(), day));
      Journal::SaveSpend(session.tenant(), day, spent + ToMicros(session.cost().charged_usd()),
                         batch);
    }
    return services_.artifacts.Commit(result.artifacts, std::move(batch));
  }

  std::string Explain(v1::SessionState state) const {
    const char* was = "had not launched, and may have run since";
    if (IsTerminal(state)) was = "was BLOCKED, and may have been submitted again and run since";
    if (state == v1::SESSION_STATE_STARTING || state == v1::SESSION_STATE_RUNNING) {
      was = "was under way; its output up to then is stored";
    }
    return absl::StrCat(
        "restored from the backup of ",
        absl::FormatTime("%Y-%m-%d %H:%M UTC", FromProto(report_.backup().create_time()),
                         absl::UTCTimeZone()),
        ", when it ", was);
  }

  Services& services_;
  v1::RestoreReport& report_;
  const Scheduler scheduler_;
  const Chats chats_;
  const Canaries canaries_;
};

absl::Status Settle(const Home& draft, Config config, v1::RestoreReport& report) {
  // Nothing is to run or listen.
  config.tcp = {};
  config.limits.cgroup = "off";
  config.projection.use_caveman = false;
  PERCH_ASSIGN_OR_RETURN(const std::unique_ptr<Services> services,
                         Services::Open(draft, std::move(config)));
  absl::Status settled = Settlement(*services, report).Run();
  services->Stop();
  return settled;
}

absl::Status CheckNoStore(const Home& home) {
  for (const std::string& path : {home.journal(), home.artifacts(), home.sessions()}) {
    const absl::StatusOr<std::vector<std::string>> names = ListDirectory(path);
    if (names.ok() ? names->empty() : absl::IsNotFound(names.status())) continue;
    PERCH_RETURN_IF_ERROR(names.status());
    return absl::FailedPreconditionError(
        absl::StrCat(home.directory,
                     " already has a store: set PERCH_HOME to a new directory, or "
                     "move journal/, artifacts/ and sessions/ out of this one"));
  }
  return absl::OkStatus();
}

// Removes what a restore has moved into the home, and the rest of it. While its directory exists no
// daemon starts, so nothing else can be in those places.
absl::Status UndoInstall(const Home& home) {
  const std::string ready = JoinPath(home.directory, kRestoreReadyName);
  if (!PathExists(ready)) return absl::OkStatus();
  for (const std::string& path : {home.journal(), home.artifacts()}) {
    PERCH_RETURN_IF_ERROR(RemoveTree(path));
  }
  PERCH_RETURN_IF_ERROR(SyncDirectory(home.directory));
  return RemoveTree(ready);
}

absl::Status Install(const Home& draft, const Home& home, v1::RestoreReport& report) {
  const std::string ready = JoinPath(home.directory, kRestoreReadyName);
  PERCH_RETURN_IF_ERROR(RenameDurably(draft.directory, ready));
  for (const absl::string_view name : {"artifacts", "journal", "tls"}) {
    const std::string from = JoinPath(ready, name);
    const std::string to = JoinPath(home.directory, name);
    if (!PathExists(from)) continue;
    if (name == "tls" && PathExists(to)) {
      report.add_warnings(
          absl::StrCat(to, " was there already, and stays in place of the backup's"));
      continue;
    }
    PERCH_RETURN_IF_ERROR(RenameDurably(from, to));
    CrashPoint("restore.after_move", name);
  }
  PERCH_RETURN_IF_ERROR(RemoveTree(ready));
  return SyncDirectory(home.directory);
}

}  // namespace

absl::StatusOr<v1::BackupSummary> CheckBackup(int fd) {
  BackupFileReader reader(fd);
  PERCH_RETURN_IF_ERROR(reader.ReadHeader());
  while (true) {
    PERCH_ASSIGN_OR_RETURN(const std::optional<std::string> name, reader.NextMember());
    if (!name) return reader.summary();
  }
}

absl::StatusOr<v1::RestoreReport> RestoreBackup(int fd, const Home& home) {
  BackupFileReader reader(fd);
  PERCH_RETURN_IF_ERROR(reader.ReadHeader());
  PERCH_ASSIGN_OR_RETURN(Config config, LoadConfig(home.config_file));
  PERCH_RETURN_IF_ERROR(home.CheckOwnedFor("restore"));
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(home.directory));
  if (struct stat info{}; stat(home.directory.c_str(), &info) == 0 && info.st_uid != geteuid()) {
    return absl::FailedPreconditionError(
        absl::StrCat(home.directory, " belongs to user ", info.st_uid,
                     ", whose daemon could not read what this user restores"));
  }
  PERCH_ASSIGN_OR_RETURN(const UniqueFd lock, OpenFile(home.lock_file(), O_RDWR | O_CREAT));
  PERCH_ASSIGN_OR_RETURN(const bool locked, TryLock(lock.get()));
  if (!locked) {
    return absl::FailedPreconditionError(
        absl::StrCat("a daemon or another restore is running in ", home.directory,
                     "; a restore needs a home without either, and without a store"));
  }
  const Home draft{JoinPath(home.directory, kRestoreDraftName), home.config_file};
  PERCH_RETURN_IF_ERROR(UndoInstall(home));
  PERCH_RETURN_IF_ERROR(CheckNoStore(home));
  PERCH_RETURN_IF_ERROR(RemoveTree(draft.directory));
  const absl::Cleanup leave_nothing = [&] {
    UndoInstall(home).IgnoreError();
    RemoveTree(draft.directory).IgnoreError();
  };

  v1::RestoreReport report;
  PERCH_RETURN_IF_ERROR(Unpack(reader, draft));
  *report.mutable_backup() = reader.summary();
  CrashPoint("restore.after_unpack", "");
  PERCH_RETURN_IF_ERROR(Settle(draft, std::move(config), report));
  report.add_warnings(
      "keys first used after the backup are unknown here: a request under one launches again");
  report.add_warnings(
      "tokens revoked after the backup are live again, and later ones are gone: see `perch token "
      "ls`");
  PERCH_RETURN_IF_ERROR(Install(draft, home, report));
  return report;
}

}  // namespace perch
