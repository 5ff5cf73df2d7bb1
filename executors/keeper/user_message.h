// A user as the keeper's protocol and the journal hold it.
#pragma once

#include <optional>

#include "base/unix_user.h"
#include "perch/keeper/v1/keeper.pb.h"

namespace perch {

inline keeper::v1::User MessageOf(const UnixUser& user) {
  keeper::v1::User message;
  message.set_name(user.name);
  message.set_uid(user.uid);
  message.set_gid(user.gid);
  message.mutable_groups()->Assign(user.groups.begin(), user.groups.end());
  message.set_home(user.home);
  message.set_shell(user.shell);
  return message;
}

// Nothing for a field that is not set, which stands for the daemon's own user.
inline std::optional<UnixUser> UserIn(const keeper::v1::User& message) {
  if (message.name().empty()) return std::nullopt;
  return UnixUser{.name = message.name(),
                  .uid = message.uid(),
                  .gid = message.gid(),
                  .groups = {message.groups().begin(), message.groups().end()},
                  .home = message.home(),
                  .shell = message.shell()};
}

inline absl::StatusOr<ActingAs> ActAs(const keeper::v1::User& message) {
  return ActingAs::Begin(UserIn(message));
}

}  // namespace perch
