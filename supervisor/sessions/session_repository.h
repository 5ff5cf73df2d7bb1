// Sessions whose workspace is a git URL.
#pragma once

#include <stop_token>
#include <string>

#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Gives a new record, which has its user, a worktree without a base commit. It touches no file.
absl::Status DraftRepository(const Home& home, const std::string& tenant,
                             store::v1::SessionRecord& record);

// Whether its launch must wait for FetchBaseCommit.
bool LacksBaseCommit(const store::v1::SessionRecord& record);

// The commit that an admitted session starts from: its chat's, or else the one that it names, which
// is fetched if policy still allows the session. It blocks until then, until limits.fetch_timeout,
// or until `stop`.
absl::StatusOr<std::string> FetchBaseCommit(const Services& services,
                                            const store::v1::SessionRecord& record,
                                            const v1::Environment& variables, std::stop_token stop);

// Removes the copies of repositories that nothing has used for store.retention. It blocks.
absl::Status RemoveUnusedRepositories(const Services& services);

}  // namespace perch
