// What a caller with a token may start. Each refusal is PERMISSION_DENIED, and names the setting.
#pragma once

#include <string>

#include "perch/v1/access_service.pb.h"
#include "perch/v1/session_service.pb.h"
#include "policy/config.h"
#include "supervisor/workspace/worktrees.h"

namespace perch {

v1::StartPolicy PolicyOf(const Config& config, const std::string& tenant);

// `spec` has its defaults.
absl::Status CheckMayStart(const Config& config, const std::string& tenant,
                           const v1::SessionSpec& spec, const v1::Environment& environment);

// Whether the checkout's root and its history, which a linked worktree has elsewhere, are in the
// tenant's directories, for which it runs git. Of a fetched repository, only the URL counts.
absl::Status CheckMayBranchFrom(const Config& config, const std::string& tenant,
                                const Worktrees& worktrees, const Worktrees::Record& worktree);

// Whether `path`, with its links resolved, is in one of the tenant's directories. The refusal is
// the same whether or not the path exists.
absl::Status CheckMayWorkIn(const Config& config, const std::string& tenant,
                            const std::string& path);

}  // namespace perch
