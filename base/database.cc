#include "base/database.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include <chrono>
#include <mutex>
#include <shared_mutex>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {
namespace {

constexpr std::chrono::milliseconds kReopenInterval(250);

absl::Status ToStatus(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNotFound()) return absl::NotFoundError("no such record");
  const std::string message = absl::StrCat("the store failed: ", status.ToString());
  if (status.IsNoSpace()) return absl::ResourceExhaustedError(message);
  return status.IsCorruption() ? absl::DataLossError(message) : absl::UnavailableError(message);
}

absl::string_view View(const rocksdb::Slice& slice) { return {slice.data(), slice.size()}; }

// RocksDB's own log would need disk space at the very time that there is none. Its errors reach
// the caller as statuses.
class SilentLogger : public rocksdb::Logger {
 public:
  using rocksdb::Logger::Logv;
  void Logv(const char*, va_list) override {}
};

rocksdb::Options MakeOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.info_log = std::make_shared<SilentLogger>();
  // Start-up replays at most this much of the write-ahead log.
  options.write_buffer_size = 4 << 20;
  options.allow_fallocate = false;
  options.max_open_files = 256;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  // A torn last write is what a crash leaves. Damage before it could hide a key, and so allow a
  // second launch: refuse to open.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

struct Database::State {
  // Opens for writing, or failing that for reading. Reopening is the one recovery that RocksDB
  // supports after every kind of error.
  void Reopen() {
    db.reset();
    rocksdb::DB* opened = nullptr;
    failure = ToStatus(rocksdb::DB::Open(MakeOptions(), directory, &opened));
    if (!failure.ok() && !absl::IsDataLoss(failure)) {
      rocksdb::DB::OpenForReadOnly(MakeOptions(), directory, &opened).PermitUncheckedError();
    }
    db.reset(opened);
    next_reopen = std::chrono::steady_clock::now() + kReopenInterval;
  }

  std::string directory;
  // Shared to use the members below, and exclusive to change them.
  mutable std::shared_mutex mutex;
  std::unique_ptr<rocksdb::DB> db;
  absl::Status failure;
  std::chrono::steady_clock::time_point next_reopen;
};

Database::Database(std::unique_ptr<State> state) : state_(std::move(state)) {}

Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& directory) {
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(directory));
  auto state = std::make_unique<State>();
  state->directory = directory;
  state->Reopen();
  if (state->db == nullptr) return WithContext(directory, state->failure);
  return std::unique_ptr<Database>(new Database(std::move(state)));
}

absl::Status Database::CheckWritable() {
  {
    const std::shared_lock lock(state_->mutex);
    if (state_->failure.ok()) return absl::OkStatus();
  }
  const std::unique_lock lock(state_->mutex);
  if (!state_->failure.ok() && std::chrono::steady_clock::now() >= state_->next_reopen) {
    state_->Reopen();
  }
  return state_->failure;
}

absl::Status Database::Write(const Batch& batch, Durability durability) {
  PERCH_RETURN_IF_ERROR(CheckWritable());
  rocksdb::WriteBatch changes;
  for (const auto& [key, value, cancels_put] : batch.changes) {
    PERCH_RETURN_IF_ERROR(ToStatus(value         ? changes.Put(key, *value)
                                   : cancels_put ? changes.SingleDelete(key)
                                                 : changes.Delete(key)));
  }
  rocksdb::WriteOptions options;
  options.sync = durability == Durability::kSynced;
  absl::Status status;
  {
    const std::shared_lock lock(state_->mutex);
    PERCH_RETURN_IF_ERROR(state_->failure);
    status = ToStatus(state_->db->Write(options, &changes));
  }
  if (!status.ok()) {
    const std::unique_lock lock(state_->mutex);
    state_->failure = status;
  }
  return status;
}

absl::StatusOr<std::string> Database::Get(const std::string& key) const {
  const std::shared_lock lock(state_->mutex);
  if (state_->db == nullptr) return state_->failure;
  std::string value;
  PERCH_RETURN_IF_ERROR(ToStatus(state_->db->Get(rocksdb::ReadOptions(), key, &value)));
  return value;
}

absl::Status Database::Scan(const std::string& prefix, const std::string& from,
                            const Visitor& visit) const {
  // With a bound, the scan does not wade through deleted keys past the prefix.
  PERCH_CHECK(!prefix.empty() && prefix.back() != '\xff');
  std::string end = prefix;
  ++end.back();
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;

  const std::shared_lock lock(state_->mutex);
  if (state_->db == nullptr) return state_->failure;
  const std::unique_ptr<rocksdb::Iterator> entry(state_->db->NewIterator(options));
  for (entry->Seek(prefix + from); entry->Valid(); entry->Next()) {
    if (!visit(View(entry->key()).substr(prefix.size()), View(entry->value()))) break;
  }
  return ToStatus(entry->status());
}

absl::StatusOr<std::vector<Database::Entry>> Database::Range(const std::string& prefix,
                                                             const std::string& after,
                                                             const std::string& before,
                                                             size_t count) const {
  std::vector<Entry> entries;
  PERCH_RETURN_IF_ERROR(
      Scan(prefix, after + '\0', [&](absl::string_view rest, absl::string_view value) {
        if (rest >= before) return false;
        entries.push_back({std::string(rest), std::string(value)});
        return entries.size() < count;
      }));
  return entries;
}

std::string SortableTime(absl::Time time) {
  return absl::StrCat(absl::Hex(std::max<int64_t>(absl::ToUnixMicros(time), 0), absl::kZeroPad16));
}

}  // namespace perch
