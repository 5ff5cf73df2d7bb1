// The API's messages as text. Whatever they hold, the text is safe to show on a terminal.
#pragma once

#include <string>

#include "absl/time/time.h"
#include "perch/v1/daemon_service.pb.h"
#include "perch/v1/session_service.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

bool HasEnded(const v1::Session& session);

// The state with its reason, as one line without a line feed.
std::string RenderState(const v1::Session& session, Style style);
// The short result of `run` and `wait`.
std::string RenderResult(const v1::Session& session, Style style);
// The result, and what was asked for and when.
std::string RenderDetails(const v1::Session& session, Style style);
// The state, the path and the traffic.
std::string RenderWireSummary(const v1::Session& session, Style style);

// Titles are cut so that rows fit `max_width`, unless that is 0.
std::string RenderSessions(const v1::ListSessionsResponse& list, absl::Time now, Style style,
                           size_t max_width = 0);
std::string RenderChats(const v1::ListChatsResponse& list, absl::Time now, Style style);
// One line without a line feed.
std::string RenderQueue(const v1::QueueStatus& queue);
std::string RenderStatus(const v1::GetStatusResponse& status, absl::Time now, Style style);

}  // namespace perch
