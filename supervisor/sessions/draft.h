#pragma once

#include <optional>
#include <string>
#include <vector>

#include "perch/store/v1/records.pb.h"
#include "policy/knowledge_choice.h"
#include "supervisor/sessions/services.h"

namespace perch {

// A valid StartSession request, with the work that blocks already done.
struct Submission {
  std::string tenant;
  std::string spec_sha256;
  // The record that it would get, still with its prompt in the spec and without an id. An error
  // counts only if the key does not already name a result.
  absl::StatusOr<store::v1::SessionRecord> draft;
  std::vector<std::string> warnings;
  // Those that its parent selected, if it has a parent.
  std::optional<Purposes> parent_purposes;

  // In a cluster, the session's id in the claim that gives this node the key.
  std::optional<std::string> claimed_id;
};

// Checks the request, the caller's right to it, its workspace and its parent. It blocks, and runs
// git for a worktree.
absl::StatusOr<Submission> DraftSubmission(const Services& services, const Caller& caller,
                                           const v1::StartSessionRequest& request);

}  // namespace perch
