#pragma once

#include <string>

#include "supervisor/sessions/manager.h"

namespace perch {

// The text of /metrics. It blocks, so call it on none of the daemon's own threads.
std::string Scrape(Services& services, SessionManager& manager);

}  // namespace perch
