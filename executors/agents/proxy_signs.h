// Signs that the user already has Headroom or Caveman. Each adds to the route's warnings, and
// quotes no value.
#pragma once

#include <vector>

#include "executors/agents/model_route.h"
#include "executors/agents/settings.h"

namespace perch {

// `in_use` says that the traffic goes there, and not to something that beats it.
void NoteProxyUrl(const AgentSetting& url, bool in_use, const Environment& environment,
                  ModelRoute& route);
void NoteProxyProvider(absl::string_view name, absl::string_view source, bool in_use,
                       ModelRoute& route);

void NoteProxyHooks(const std::vector<AgentSetting>& commands, ModelRoute& route);
void NoteProxyPlugin(absl::string_view name, absl::string_view source, ModelRoute& route);
void NoteProxyVariables(const Environment& environment, ModelRoute& route);

}  // namespace perch
