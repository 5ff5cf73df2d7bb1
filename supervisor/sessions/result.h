#pragma once

#include <optional>

#include "executors/agents/outcome.h"
#include "perch/keeper/v1/keeper.pb.h"
#include "perch/store/v1/records.pb.h"
#include "policy/prices.h"
#include "supervisor/sessions/services.h"

namespace perch {

// How a session that no keeper holds came to its end. The first field that is set counts.
struct Ending {
  std::optional<keeper::v1::Exit> exit;
  // The executor may have run, and its keeper left no exit file.
  std::optional<keeper::v1::StartMarker> lost;
  // Why it never launched.
  Outcome refusal;
  // With `lost`, for a session out of a backup: what to say of it. Nothing is killed then, since
  // its processes may still run under the home that was backed up.
  std::string restored_as;
};

struct Result {
  // In its terminal state.
  store::v1::SessionRecord record;
  // Finished, and not yet committed.
  std::vector<FinishedArtifact> artifacts;
  // The agent's report for its whole conversation, if it makes one.
  UsageByModel cumulative_usage;
};

// Kills what a lost session left, makes all output durable in the store, and only then derives the
// result from it. Nothing counts until the caller has written the result. It blocks, and is safe to
// repeat.
absl::StatusOr<Result> BuildResult(const Services& services, store::v1::SessionRecord record,
                                   const Ending& ending);

// Removes the directory and the worktree of a session whose result is written, unless the worktree
// is still needed. If the worktree cannot be removed, the directory stays, so that the next daemon
// tries again. It blocks, and is safe to repeat.
absl::Status CleanUp(const Services& services, const store::v1::SessionRecord& record);

}  // namespace perch
