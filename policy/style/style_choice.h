// Which style a session gets, and whether it kept to its profile. Pure decisions, the same for
// every agent.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/status.h"
#include "perch/v1/session.pb.h"
#include "policy/style/style_config.h"

namespace perch {

// What each source asks for. UNSPECIFIED is no wish.
struct StyleWishes {
  v1::StyleLevel request = v1::STYLE_LEVEL_UNSPECIFIED;
  // That of a trusted project.
  v1::StyleLevel project = v1::STYLE_LEVEL_UNSPECIFIED;
  v1::StyleLevel chat = v1::STYLE_LEVEL_UNSPECIFIED;
  v1::StyleLevel arm = v1::STYLE_LEVEL_UNSPECIFIED;
  bool is_structured = false;
  bool has_search_tool = false;
};

// The request's wishes, and its arm's.
StyleWishes WishesOf(const v1::Session& session, const StyleConfig& config);

// By its field, or by the agent's own flag for a schema.
bool WantsStructuredOutput(const v1::AgentTask& task);

// Sets the level, the reason and `lightened_from`.
v1::SessionStyle ResolveStyle(const StyleWishes& wishes, const StyleConfig& config);

// The level that a whole message sets, such as "/caveman ultra" or "normal mode". Absent for any
// other prompt. INVALID_ARGUMENT for "/caveman" with one word that is no level.
absl::StatusOr<std::optional<v1::StyleLevel>> LevelSetBy(absl::string_view prompt,
                                                         const StyleConfig& config);

// The level in the first line such as "perch-style: lite" that is outside a block of code.
// UNSPECIFIED if there is none, and INVALID_ARGUMENT if it names no level.
absl::StatusOr<v1::StyleLevel> LevelInProjectFile(absl::string_view markdown);

// INVALID_ARGUMENT unless perch can enforce the spec's profile. Makes a reader's access read-only.
absl::Status ApplyProfile(v1::SessionSpec& spec);

struct ProfileEvidence {
  absl::string_view final_message;
  // The changed files are those that the chat's turn before it left.
  bool changes_are_inherited = false;
  // For a path that is absolute, or relative to where it worked.
  std::function<bool(const std::string&)> is_file;
};
// How a session that has otherwise succeeded broke its profile. Empty if it did not.
std::string FindProfileBreach(const v1::Session& session, const ProfileEvidence& evidence);

}  // namespace perch
