// A session's Memory and Context as text that is safe to show.
#pragma once

#include <string>
#include <vector>

#include "perch/v1/session.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

// "direct, bypassing caveman (knowledge selected)". Empty unless Memory or Context chose the path.
std::string RenderBypass(const v1::Session& session);

// A sentence for each fault. Empty unless the session is degraded.
std::vector<std::string> WhyDegraded(const v1::Session& session);

// The sources and a count of the calls. `full` adds each fault, and each call with its ref.
void AddKnowledge(const v1::Session& session, bool full, Table& table);

}  // namespace perch
