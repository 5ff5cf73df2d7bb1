#pragma once

#include <mutex>
#include <string>

#include "base/status.h"
#include "base/unique_fd.h"
#include "perch/v1/daemon_service.pb.h"
#include "policy/access_config.h"

namespace perch {

// The certificate and key that the daemon shows on TCP. Safe to call from any thread.
class ServerIdentity {
 public:
  // perch's own authority is kept in `directory`, from its first use on.
  explicit ServerIdentity(std::string directory) : directory_(std::move(directory)) {}

  // Reads the configured pair, or issues one. After an error the last good pair stays.
  absl::Status Renew(const TcpConfig& config);

  // A PEM file with the last good pair, in memory and for this process only. A renewal replaces it
  // at once and whole.
  std::string path() const;
  // Without its address.
  v1::ApiStatus status() const;

 private:
  const std::string directory_;
  mutable std::mutex mutex_;
  UniqueFd file_;
  v1::ApiStatus status_;
};

}  // namespace perch
