#include "supervisor/backup/backup_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/format_version.h"
#include "base/proto_json.h"
#include "base/text.h"
#include "supervisor/sessions/journal.h"

namespace perch {
namespace {

constexpr char kHeaderName[] = "perch-backup.json";
constexpr char kSummaryName[] = "summary.json";
constexpr char kSumsPrefix[] = "sums/";
constexpr size_t kSumsPerFile = 100;
constexpr size_t kPieceBytes = 256 << 10;
constexpr size_t kMaxWholeBytes = 64 << 20;

absl::Status Damaged(absl::string_view how) {
  return absl::DataLossError(absl::StrCat("the backup is damaged: ", how));
}

std::string Printed(const v1::BackupSummary& summary) {
  const absl::StatusOr<std::string> json = ToJson(summary);
  PERCH_CHECK(json.ok());
  return *json + "\n";
}

bool Parse(const std::string& json, v1::BackupSummary& summary) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  return google::protobuf::util::JsonStringToMessage(json, &summary, options).ok();
}

// Memory takes every byte, so only a bug of ours makes a write fail.
void WriteTarHeader(archive* tar, const std::string& name, uint64_t size, int64_t unix_seconds) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  archive_entry_set_perm(entry.get(), 0600);
  archive_entry_set_size(entry.get(), static_cast<int64_t>(size));
  archive_entry_set_mtime(entry.get(), unix_seconds, 0);
  PERCH_CHECK(archive_write_header(tar, entry.get()) == ARCHIVE_OK);
}

void WriteTarData(archive* tar, absl::string_view bytes) {
  PERCH_CHECK(archive_write_data(tar, bytes.data(), bytes.size()) == std::ssize(bytes));
}

}  // namespace

bool IsMemberName(const std::string& name) {
  static const auto* const kPattern =
      new RE2(R"(journal/\d+|(artifacts|sessions|tls)(/\w[\w.-]*){1,3})");
  return RE2::FullMatch(name, *kPattern);
}

void MemberSums::EndMember(const std::string& name) {
  absl::StrAppend(&lines_, std::exchange(member_, Sha256()).Finish(), "  ", name, "\n");
  ++waiting_;
}

std::string MemberSums::Take() {
  all_.Update(lines_);
  waiting_ = 0;
  return std::exchange(lines_, {});
}

BackupFileWriter::BackupFileWriter(const v1::BackupSummary& header)
    : tar_(archive_write_new(), archive_write_free), unix_seconds_(header.create_time().seconds()) {
  archive_write_set_format_pax_restricted(tar_.get());
  archive_write_set_bytes_per_block(tar_.get(), 0);
  const auto collect = [](archive*, void* output, const void* bytes, size_t size) -> la_ssize_t {
    static_cast<std::string*>(output)->append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  PERCH_CHECK(archive_write_open(tar_.get(), &output_, nullptr, collect, nullptr) == ARCHIVE_OK);
  AddMember(kHeaderName, Printed(header));
}

void BackupFileWriter::BeginMember(const std::string& name, uint64_t size) {
  member_ = name;
  WriteTarHeader(tar_.get(), name, size, unix_seconds_);
}

void BackupFileWriter::Append(absl::string_view bytes) {
  sums_.Update(bytes);
  WriteTarData(tar_.get(), bytes);
}

void BackupFileWriter::EndMember() {
  sums_.EndMember(member_);
  if (sums_.waiting() == kSumsPerFile) AddSums();
}

void BackupFileWriter::AddMember(const std::string& name, absl::string_view content) {
  BeginMember(name, content.size());
  Append(content);
  EndMember();
}

void BackupFileWriter::Finish(v1::BackupSummary& summary) {
  if (sums_.waiting() > 0) AddSums();
  summary.set_sums_sha256(sums_.Finish());
  const std::string json = Printed(summary);
  AddUnsummed(kSummaryName, json);
  AddUnsummed(absl::StrCat(kSumsPrefix, "last"),
              absl::StrCat(Sha256Hex(json), "  ", kSummaryName, "\n"));
  PERCH_CHECK(archive_write_close(tar_.get()) == ARCHIVE_OK);
}

void BackupFileWriter::AddUnsummed(const std::string& name, absl::string_view content) {
  WriteTarHeader(tar_.get(), name, content.size(), unix_seconds_);
  WriteTarData(tar_.get(), content);
}

void BackupFileWriter::AddSums() {
  AddUnsummed(absl::StrCat(kSumsPrefix, absl::Dec(++sum_files_, absl::kZeroPad8)), sums_.Take());
}

BackupFileReader::BackupFileReader(int fd)
    : fd_(fd),
      tar_(archive_read_new(), archive_read_free),
      input_(kPieceBytes, '\0'),
      piece_(kPieceBytes, '\0') {}

absl::Status BackupFileReader::ReadHeader() {
  const auto fill = [](archive*, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<BackupFileReader*>(self);
    *bytes = reader.input_.data();
    const ssize_t count = TEMP_FAILURE_RETRY(read(reader.fd_, reader.input_.data(), kPieceBytes));
    if (count < 0) reader.input_end_ = ErrnoError("cannot read it");
    if (count == 0) reader.input_end_ = absl::DataLossError("the backup is cut short");
    return count;
  };
  archive_read_support_format_tar(tar_.get());
  if (archive_read_open(tar_.get(), this, nullptr, fill, nullptr) != ARCHIVE_OK ||
      !Advance().ok() || member_ != kHeaderName) {
    if (!input_end_.ok() && !absl::IsDataLoss(input_end_)) return input_end_;
    return absl::DataLossError(absl::StrCat(
        "this is not a perch backup, which is a plain tar file that starts with ", kHeaderName));
  }
  is_summed_ = true;
  PERCH_ASSIGN_OR_RETURN(const std::string json, ReadWhole());
  if (!Parse(json, summary_) || summary_.format_version() == 0) {
    return Damaged(absl::StrCat(kHeaderName, " does not parse"));
  }
  PERCH_RETURN_IF_ERROR(CheckVersion("the backup", summary_.format_version(), kBackupVersion));
  return CheckVersion("the backup's journal", summary_.journal_version(), kJournalVersion);
}

absl::StatusOr<std::optional<std::string>> BackupFileReader::NextMember() {
  for (bool more = true; more;) {
    PERCH_ASSIGN_OR_RETURN(const absl::string_view skipped, Read());
    more = !skipped.empty();
  }
  sums_.EndMember(member_);
  is_summed_ = false;
  PERCH_RETURN_IF_ERROR(Advance());
  if (absl::StartsWith(member_, kSumsPrefix)) {
    const std::string found = sums_.Take();
    PERCH_ASSIGN_OR_RETURN(const std::string written, ReadWhole());
    if (found != written) {
      const size_t at = std::ranges::mismatch(found, written).in1 - found.begin();
      const size_t end = found.find('\n', std::min(at, found.size() - 1));
      const size_t start = found.rfind(' ', end) + 1;
      return Damaged(found.substr(start, end - start) + " does not match its checksum");
    }
    PERCH_RETURN_IF_ERROR(Advance());
  }
  if (member_ == kSummaryName) {
    PERCH_RETURN_IF_ERROR(ReadEnd());
    return std::nullopt;
  }
  if (!IsMemberName(member_) || sums_.waiting() >= kSumsPerFile) {
    return Damaged(absl::StrCat("\"", OneLine(member_, 100), "\" does not belong in it"));
  }
  is_summed_ = true;
  return member_;
}

absl::Status BackupFileReader::ReadEnd() {
  PERCH_ASSIGN_OR_RETURN(const std::string json, ReadWhole());
  PERCH_RETURN_IF_ERROR(Advance());
  PERCH_ASSIGN_OR_RETURN(const std::string sum, ReadWhole());
  if (sum != absl::StrCat(Sha256Hex(json), "  ", kSummaryName, "\n") || !Parse(json, summary_)) {
    return Damaged(absl::StrCat(kSummaryName, " does not match its checksum"));
  }
  if (sums_.waiting() > 0 || sums_.Finish() != summary_.sums_sha256()) {
    return Damaged("members were added or taken out");
  }
  return absl::OkStatus();
}

absl::Status BackupFileReader::Advance() {
  archive_entry* entry = nullptr;
  if (archive_read_next_header(tar_.get(), &entry) != ARCHIVE_OK) return Failure();
  member_ = std::string(absl::NullSafeStringView(archive_entry_pathname(entry)));
  if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_sparse_count(entry) == 0) {
    return absl::OkStatus();
  }
  return Damaged(absl::StrCat("\"", OneLine(member_, 100), "\" is not a plain file"));
}

absl::StatusOr<absl::string_view> BackupFileReader::Read() {
  const la_ssize_t count = archive_read_data(tar_.get(), piece_.data(), piece_.size());
  if (count < 0) return Failure();
  const absl::string_view piece(piece_.data(), count);
  if (is_summed_) sums_.Update(piece);
  return piece;
}

absl::StatusOr<std::string> BackupFileReader::ReadWhole() {
  for (std::string whole; whole.size() <= kMaxWholeBytes;) {
    PERCH_ASSIGN_OR_RETURN(const absl::string_view piece, Read());
    if (piece.empty()) return whole;
    absl::StrAppend(&whole, piece);
  }
  return Damaged(OneLine(member_, 100) + " is too large");
}

absl::Status BackupFileReader::Failure() const {
  if (!input_end_.ok()) return input_end_;
  return Damaged(absl::StrCat("no member can be read after ", OneLine(member_, 100)));
}

}  // namespace perch
