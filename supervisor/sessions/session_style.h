// A session's style, from its request to its result. Every call blocks.
#pragma once

#include <string>

#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Refuses a style, a skill or a profile that cannot be had, and notes a prompt that only sets its
// chat's level. The record's spec still has its prompt.
absl::Status DraftStyle(const Services& services, store::v1::SessionRecord& record);

// Sets the session's style, and returns the text to add to its system text. A worktree that the
// session is going to work in has been made.
absl::StatusOr<std::string> PlanStyle(const Services& services, store::v1::SessionRecord& record);

// How a session that has otherwise succeeded broke its profile. Empty if it did not.
std::string JudgeProfile(const Services& services, const store::v1::SessionRecord& record,
                         absl::string_view final_message);

// The answer to a prompt that only sets a level, after PlanStyle.
std::string AnswerStyleMessage(const store::v1::SessionRecord& record);

}  // namespace perch
