#include "routing/knowledge/call_log.h"

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "base/files.h"

namespace perch {

absl::Status CallLog::CheckRoom() {
  const std::lock_guard lock(mutex_);
  if (size_ < (uint64_t{1} << 30) && records_ < 50'000) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "a session has at most 1 GiB of results and 50,000 reads, a write counting as two");
}

absl::Status CallLog::Append(const gateway::v1::CallRecord& record) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    PERCH_CHECK(google::protobuf::util::SerializeDelimitedToZeroCopyStream(record, &stream));
  }
  std::unique_lock lock(mutex_);
  if (!file_.valid()) {
    PERCH_ASSIGN_OR_RETURN(file_, OpenFile(path_, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND));
    PERCH_RETURN_IF_ERROR(SyncDirectory(ParentOf(path_)));
  }
  absl::Status written = WriteAll(file_.get(), bytes);
  if (written.ok()) size_ += bytes.size();
  ++records_;
  if (!written.ok() && ftruncate(file_.get(), size_) != 0) return ErrnoError(path_);
  // Without the lock, so that calls which end together share a sync.
  lock.unlock();
  return written.ok() ? SyncFile(file_.get()) : written;
}

absl::Status CallLog::Read(const std::string& path,
                           const std::function<absl::Status(gateway::v1::CallRecord&)>& visit) {
  const absl::StatusOr<UniqueFd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(file.status());
  google::protobuf::io::FileInputStream stream(file->get());
  // A power loss can leave zeros, which read as records without a call.
  for (gateway::v1::CallRecord record;
       google::protobuf::util::ParseDelimitedFromZeroCopyStream(&record, &stream, nullptr) &&
       record.has_call();
       record.Clear()) {
    PERCH_RETURN_IF_ERROR(visit(record));
  }
  return stream.GetErrno() == 0 ? absl::OkStatus() : ErrnoError(path, stream.GetErrno());
}

}  // namespace perch
