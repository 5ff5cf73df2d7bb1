#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "perch/gateway/v1/gateway.pb.h"

namespace perch {

// Of a gateway's plan and of its files. Raised when an earlier release would misread either.
inline constexpr uint32_t kGatewayFormatVersion = 1;

// What a gateway leaves in its session's directory, for the daemon to seal.
class GatewayFiles {
 public:
  explicit GatewayFiles(const std::string& session_directory)
      : path_(JoinPath(session_directory, "gateway")) {}

  // A gateway holds a flock on this directory.
  const std::string& path() const { return path_; }
  std::string rewrites() const { return JoinPath(path_, "rewrites"); }
  std::string evidence_before() const { return JoinPath(path_, "before"); }
  std::string evidence_after() const { return JoinPath(path_, "after"); }
  std::string calls() const { return JoinPath(path_, "calls"); }
  std::string proxy_log() const { return JoinPath(path_, "proxy-log"); }

  // In one step. A complete account also survives power loss.
  absl::Status WriteAccount(gateway::v1::Account account) const;
  // An empty one, which is not complete, if the file is missing or damaged. FAILED_PRECONDITION if
  // the files are of a later release.
  absl::StatusOr<gateway::v1::Account> ReadAccount() const;

 private:
  std::string account_file() const { return JoinPath(path_, "account"); }

  std::string path_;
};

}  // namespace perch
