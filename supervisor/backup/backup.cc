#include "supervisor/backup/backup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "perch/store/v1/backup_records.pb.h"
#include "supervisor/sessions/journal.h"
#include "supervisor/sessions/session_index.h"

namespace perch {
namespace {

constexpr size_t kPieceBytes = 1 << 20;
constexpr int kMaxListedRefs = 100;

// What the result of a session is made from, in its directory.
constexpr const char* kOutputFiles[] = {"stdout",          "stderr",        "check",
                                        "gateway/account", "gateway/calls", "gateway/rewrites",
                                        "gateway/before",  "gateway/after", "gateway/proxy-log"};

// By their paths in the home.
using OpenFiles = std::map<std::string, UniqueFd>;

absl::Status OpenIfPlain(const Home& home, const std::string& name, OpenFiles& files) {
  if (files.contains(name)) return absl::OkStatus();
  absl::StatusOr<UniqueFd> file =
      OpenFile(JoinPath(home.directory, name), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (absl::IsNotFound(file.status())) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(file.status());
  struct stat info{};
  if (fstat(file->get(), &info) == 0 && S_ISREG(info.st_mode)) files[name] = *std::move(file);
  return absl::OkStatus();
}

absl::Status OpenOutput(const Home& home, std::map<std::string, OpenFiles>& by_session) {
  PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> ids, ListDirectory(home.sessions()));
  for (const std::string& id : ids) {
    if (!std::ranges::all_of(id, absl::ascii_isalnum)) continue;
    for (const char* name : kOutputFiles) {
      PERCH_RETURN_IF_ERROR(
          OpenIfPlain(home, absl::StrCat("sessions/", id, "/", name), by_session[id]));
    }
  }
  return absl::OkStatus();
}

absl::Status OpenAuthority(const Home& home, OpenFiles& files) {
  const auto names = ListDirectory(home.tls());
  if (absl::IsNotFound(names.status())) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(names.status());
  for (const std::string& name : *names) {
    if (IsMemberName("tls/" + name)) PERCH_RETURN_IF_ERROR(OpenIfPlain(home, "tls/" + name, files));
  }
  return absl::OkStatus();
}

v1::BackupSummary NewHeader() {
  v1::BackupSummary header;
  header.set_format_version(kBackupVersion);
  header.set_journal_version(kJournalVersion);
  header.set_perch_version(PERCH_VERSION);
  *header.mutable_create_time() = ToProto(absl::Now());
  return header;
}

}  // namespace

Backup::Backup(const ArtifactStore& store)
    : store_(store),
      preserved_files_(store.PreserveFiles()),
      summary_(NewHeader()),
      file_(summary_) {}

absl::StatusOr<std::unique_ptr<Backup>> Backup::Begin(const Home& home, Database& database,
                                                      const ArtifactStore& store) {
  std::unique_ptr<Backup> backup(new Backup(store));
  // Before the snapshot for a session that ends just after it, and again for one that has just
  // begun.
  std::map<std::string, OpenFiles> by_session;
  PERCH_RETURN_IF_ERROR(OpenOutput(home, by_session));
  PERCH_ASSIGN_OR_RETURN(backup->snapshot_, database.TakeSnapshot());
  PERCH_RETURN_IF_ERROR(OpenOutput(home, by_session));

  OpenFiles files;
  PERCH_RETURN_IF_ERROR(OpenAuthority(home, files));
  PERCH_ASSIGN_OR_RETURN(const std::vector<std::string> unfinished,
                         UnfinishedIds(*backup->snapshot_));
  backup->summary_.set_unfinished_sessions(unfinished.size());
  for (const std::string& id : unfinished) files.merge(by_session[id]);
  for (auto& [name, fd] : files) {
    PERCH_ASSIGN_OR_RETURN(const uint64_t size, FileSize(fd.get()));
    backup->files_.push_back({name, std::move(fd), size});
  }
  return backup;
}

absl::StatusOr<v1::CreateBackupResponse> Backup::Next() {
  // Small artifacts add nothing to the output, and a call must still end soon.
  for (int steps = 0; stage_ != Stage::kDone && file_.output_size() < kPieceBytes && steps < 2000;
       ++steps) {
    PERCH_ASSIGN_OR_RETURN(const bool more, stage_ == Stage::kFiles     ? CopyFilePiece()
                                            : stage_ == Stage::kJournal ? CopyJournalPage()
                                                                        : CopyArtifactPiece());
    if (!more) stage_ = static_cast<Stage>(static_cast<int>(stage_) + 1);
  }
  v1::CreateBackupResponse piece;
  if (stage_ == Stage::kDone) {
    file_.Finish(summary_);
    *piece.mutable_summary() = summary_;
  }
  piece.set_offset(offset_);
  piece.set_data(file_.TakeOutput());
  offset_ += piece.data().size();
  return piece;
}

absl::StatusOr<bool> Backup::CopyFilePiece() {
  if (files_.empty()) return false;
  HeldFile& file = files_.front();
  if (file.copied == 0) file_.BeginMember(file.name, file.size);
  const size_t length = std::min<uint64_t>(kPieceBytes, file.size - file.copied);
  PERCH_ASSIGN_OR_RETURN(const std::string bytes, ReadAt(file.fd.get(), file.copied, length));
  if (bytes.size() < length) return absl::AbortedError(file.name + " shrank while it was read");
  file_.Append(bytes);
  file.copied += length;
  if (file.copied < file.size) return true;
  file_.EndMember();
  files_.pop_front();
  return true;
}

absl::StatusOr<bool> Backup::CopyJournalPage() {
  store::v1::JournalPage page;
  size_t bytes = 0;
  PERCH_RETURN_IF_ERROR(
      snapshot_->Scan("", next_key_, [&](absl::string_view key, absl::string_view value) {
        store::v1::JournalPage::Entry& entry = *page.add_entries();
        entry.set_key(std::string(key));
        entry.set_value(std::string(value));
        return (bytes += key.size() + value.size()) < kPieceBytes;
      }));
  if (page.entries().empty()) return false;
  next_key_ = page.entries().rbegin()->key() + '\0';
  summary_.set_records(summary_.records() + page.entries_size());
  file_.AddMember(absl::StrCat(kJournalMembers, absl::Dec(++pages_, absl::kZeroPad8)),
                  page.SerializeAsString());
  return true;
}

absl::StatusOr<bool> Backup::CopyArtifactPiece() {
  if (copying_) {
    PERCH_RETURN_IF_ERROR(CopyFrame());
    return true;
  }
  if (waiting_.empty()) {
    PERCH_ASSIGN_OR_RETURN(waiting_, ArtifactStore::List(*snapshot_, last_ref_));
    return !waiting_.empty();
  }
  PERCH_RETURN_IF_ERROR(BeginArtifact(waiting_.back()));
  waiting_.pop_back();
  return true;
}

absl::Status Backup::BeginArtifact(const ArtifactStore::Record& record) {
  if (record.artifact().expired()) return absl::OkStatus();
  summary_.set_artifacts(summary_.artifacts() + 1);
  if (record.has_inline_frames()) return absl::OkStatus();
  absl::StatusOr<ArtifactReader> reader = store_.Open(record);
  if (absl::IsDataLoss(reader.status())) return NoteDamage(record);
  PERCH_RETURN_IF_ERROR(reader.status());
  uint64_t size = 0;
  for (const store::v1::Frame& frame : record.frames()) size += frame.stored_size();
  const std::string path = store_.FileOf(reader->artifact().ref());
  file_.BeginMember("artifacts" + path.substr(store_.directory().size()), size);
  copying_.emplace(Copying{*std::move(reader)});
  return absl::OkStatus();
}

absl::Status Backup::CopyFrame() {
  auto& [reader, frame, is_intact] = *copying_;
  const ArtifactStore::Record& record = reader.record();
  if (frame < record.frames_size()) {
    // A damaged frame is copied too, so that the others stay in their places.
    is_intact &= reader.PieceAt(uint64_t{record.frame_size()} * frame).ok();
    PERCH_ASSIGN_OR_RETURN(std::string stored, reader.StoredFrame(frame));
    stored.resize(record.frames(frame++).stored_size());
    file_.Append(stored);
    return absl::OkStatus();
  }
  file_.EndMember();
  if (!is_intact) PERCH_RETURN_IF_ERROR(NoteDamage(record));
  copying_.reset();
  return absl::OkStatus();
}

absl::Status Backup::NoteDamage(const ArtifactStore::Record& record) {
  const v1::ArtifactRef& content = record.artifact().content();
  // It is no damage if a purge had to free a full disk, or the ref has since been stored anew.
  const absl::StatusOr<ArtifactReader> now = store_.Open(record.tenant(), content.ref());
  if (now.ok() ? now->artifact().sha256() != content.sha256() : absl::IsNotFound(now.status())) {
    return absl::AbortedError(content.ref() + " was removed before it was copied: try again");
  }
  summary_.set_damaged_artifacts(summary_.damaged_artifacts() + 1);
  if (summary_.damaged_refs_size() < kMaxListedRefs) summary_.add_damaged_refs(content.ref());
  return absl::OkStatus();
}

}  // namespace perch
