// The file in which a gateway keeps every call at a source, with its result.
#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/gateway/v1/gateway.pb.h"

namespace perch {

// Safe to call from any thread.
class CallLog {
 public:
  explicit CallLog(std::string path) : path_(std::move(path)) {}

  // RESOURCE_EXHAUSTED once the session has as many calls or results as it may.
  absl::Status CheckRoom();
  // On OK the record survives power loss. After an error of the write the file is as it was.
  absl::Status Append(const gateway::v1::CallRecord& record);

  // Visits the whole records. A missing file has none.
  static absl::Status Read(const std::string& path,
                           const std::function<absl::Status(gateway::v1::CallRecord&)>& visit);

 private:
  const std::string path_;
  std::mutex mutex_;
  UniqueFd file_;
  uint64_t size_ = 0;
  uint64_t records_ = 0;
};

}  // namespace perch
