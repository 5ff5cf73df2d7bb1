#include "base/database.h"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include <chrono>
#include <list>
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

absl::Status ScanAt(rocksdb::DB& db, const rocksdb::Snapshot* snapshot, const std::string& prefix,
                    const std::string& from, const Database::Visitor& visit) {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot;
  // A snapshot is read once from end to end, which must not push out what is in use.
  options.fill_cache = snapshot == nullptr;
  // With a bound, the scan does not wade through deleted keys past the prefix.
  std::string end = prefix;
  const rocksdb::Slice bound(end);
  if (!prefix.empty()) {
    PERCH_CHECK(prefix.back() != '\xff');
    ++end.back();
    options.iterate_upper_bound = &bound;
  }
  const std::unique_ptr<rocksdb::Iterator> entry(db.NewIterator(options));
  for (entry->Seek(prefix + from); entry->Valid(); entry->Next()) {
    if (!visit(View(entry->key()).substr(prefix.size()), View(entry->value()))) break;
  }
  return ToStatus(entry->status());
}

struct Moment {
  rocksdb::SequenceNumber sequence = 0;
  // Null once it is lost.
  const rocksdb::Snapshot* snapshot = nullptr;
};

}  // namespace

struct Database::State {
  // Opens for writing, or failing that for reading. Reopening is the one recovery that RocksDB
  // supports after every kind of error.
  void Reopen() {
    for (Moment& moment : moments) Release(moment);
    db.reset();
    rocksdb::DB* opened = nullptr;
    failure = ToStatus(rocksdb::DB::Open(MakeOptions(), directory, &opened));
    if (!failure.ok() && !absl::IsDataLoss(failure)) {
      rocksdb::DB::OpenForReadOnly(MakeOptions(), directory, &opened).PermitUncheckedError();
    }
    db.reset(opened);
    next_reopen = std::chrono::steady_clock::now() + kReopenInterval;
    // On a disk that stays full nothing is written, so a snapshot outlasts every attempt.
    for (Moment& moment : moments) {
      if (db && db->GetLatestSequenceNumber() == moment.sequence)
        moment.snapshot = db->GetSnapshot();
    }
  }

  void Release(Moment& moment) const {
    if (moment.snapshot != nullptr) db->ReleaseSnapshot(std::exchange(moment.snapshot, nullptr));
  }

  std::string directory;
  // Shared to use the members below, and exclusive to change them.
  mutable std::shared_mutex mutex;
  std::unique_ptr<rocksdb::DB> db;
  absl::Status failure;
  std::chrono::steady_clock::time_point next_reopen;
  std::list<Moment> moments;
};

class Database::HeldSnapshot final : public Snapshot {
 public:
  HeldSnapshot(State& state, std::list<Moment>::iterator moment) : state_(state), moment_(moment) {}
  ~HeldSnapshot() override {
    const std::unique_lock lock(state_.mutex);
    state_.Release(*moment_);
    state_.moments.erase(moment_);
  }

  absl::Status Scan(const std::string& prefix, const std::string& from,
                    const Visitor& visit) const override {
    const std::shared_lock lock(state_.mutex);
    if (moment_->snapshot == nullptr) {
      return absl::AbortedError("the store had to recover from a failed write while it was read");
    }
    return ScanAt(*state_.db, moment_->snapshot, prefix, from, visit);
  }

 private:
  State& state_;
  const std::list<Moment>::iterator moment_;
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
  Batch more;
  std::vector<Follower*> concerned;
  for (Follower* follower : followers_) {
    const size_t before = more.changes.size();
    if (!batch.is_copy) follower->Extend(batch, more);
    if (more.changes.size() > before) concerned.push_back(follower);
  }
  rocksdb::WriteBatch changes;
  for (const Batch* part : {&batch, &std::as_const(more)}) {
    for (const auto& [key, value, cancels_put] : part->changes) {
      PERCH_RETURN_IF_ERROR(ToStatus(value         ? changes.Put(key, *value)
                                     : cancels_put ? changes.SingleDelete(key)
                                                   : changes.Delete(key)));
    }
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
    return state_->failure = status;
  }
  for (Follower* follower : concerned) follower->Written();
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
  const std::shared_lock lock(state_->mutex);
  if (state_->db == nullptr) return state_->failure;
  return ScanAt(*state_->db, nullptr, prefix, from, visit);
}

absl::StatusOr<std::unique_ptr<Database::Snapshot>> Database::TakeSnapshot() {
  const std::unique_lock lock(state_->mutex);
  if (state_->db == nullptr) return state_->failure;
  const rocksdb::Snapshot* snapshot = state_->db->GetSnapshot();
  PERCH_CHECK(snapshot != nullptr);
  state_->moments.push_front({snapshot->GetSequenceNumber(), snapshot});
  return std::make_unique<HeldSnapshot>(*state_, state_->moments.begin());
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
