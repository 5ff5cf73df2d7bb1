// Which path a session takes.
#pragma once

#include <optional>
#include <string>

#include "perch/v1/session.pb.h"
#include "policy/config.h"

namespace perch {

// Why a proxy cannot be used.
struct PathFault {
  v1::PathReason reason;
  std::string detail;
};

// Sets the path that `session` is to try, by its spec.
void AssignPath(const PathsConfig& config, v1::Session& session);

// What is known of an executor before its proxy is started.
struct Pairing {
  // Why its traffic cannot be redirected, if so.
  std::string obstacle;
  // The compression proxy that the user's own settings lead to, if any.
  std::string proxy_in_use;
  bool chatgpt_login = false;
};

// `path` is a proxy's.
std::optional<PathFault> CheckPairing(v1::Path path, const PathsConfig& config,
                                      const Pairing& pairing);

// Records that the session's proxy gives way. Only the first fault counts.
void FallBack(const PathFault& fault, v1::Session& session);
inline bool HasFallenBack(const v1::Session& session) {
  return session.path() != session.assigned_path() && session.purposes().empty();
}

}  // namespace perch
