#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "base/status.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

// The keeper's listening socket, in the directory.
inline constexpr char kControlSocketName[] = "control";
// A keeper inherits the directory, already locked, and the socket, already listening, as these.
inline constexpr int kKeeperLockFd = 3;
inline constexpr int kKeeperListenerFd = 4;

// The files of one session that has not been sealed. Whoever holds the flock on the directory owns
// the marker and the exit file. Reading one of a later release is FAILED_PRECONDITION.
class SessionDirectory {
 public:
  // The last part of `path` is the session's id.
  explicit SessionDirectory(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  std::string session_id() const { return path_.substr(path_.rfind('/') + 1); }
  std::string stdout_file() const { return JoinPath(path_, "stdout"); }
  std::string stderr_file() const { return JoinPath(path_, "stderr"); }
  std::string snapshot_file() const { return JoinPath(path_, "snapshot"); }
  std::string check_file() const { return JoinPath(path_, "check"); }

  // Takes the one right to launch. On OK the marker and empty stdout and stderr files survive power
  // loss. ALREADY_EXISTS if the right was taken before; any other error leaves it free.
  absl::Status CreateStartMarker() const;
  // Best effort: adds the fields that are set.
  void AnnotateStartMarker(const keeper::v1::StartMarker& fields) const;
  // Nothing only if there certainly is no marker.
  absl::StatusOr<std::optional<keeper::v1::StartMarker>> ReadStartMarker() const;

  absl::Status PublishExit(const keeper::v1::Exit& exit) const;
  // Nothing if there is no exit file, or a damaged one.
  absl::StatusOr<std::optional<keeper::v1::Exit>> ReadExit() const;

 private:
  std::string marker_file() const { return JoinPath(path_, "started"); }
  std::string exit_file() const { return JoinPath(path_, "exit"); }

  std::string path_;
};

}  // namespace perch
