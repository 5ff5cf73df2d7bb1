// Sessions that run as their tenant's Unix user. docs/isolation.md has the rules. Every call may
// block.
#pragma once

#include <optional>
#include <string>

#include "executors/keeper/user_message.h"
#include "perch/store/v1/records.pb.h"
#include "policy/config.h"
#include "policy/home.h"

namespace perch {

// Nothing if the tenant has no user. FAILED_PRECONDITION, with the cause and its remedy, if it has
// one that this process cannot switch to or that would not be kept apart.
absl::StatusOr<std::optional<UnixUser>> UserOfTenant(const Config& config, const Home& home,
                                                     const std::string& tenant);

// Gives a new record its `user`, or else its `user_fault`.
void DraftUser(const Config& config, const Home& home, const std::string& tenant,
               store::v1::SessionRecord& record);

// OK if the record's user, or its lack of one, is still right for its tenant.
absl::Status CheckUser(const Config& config, const Home& home,
                       const store::v1::SessionRecord& record);

// Where the files go that a session's steps use: in its user's home, or else beside its spool.
std::string ScratchOf(const Home& home, const store::v1::SessionRecord& record);

}  // namespace perch
