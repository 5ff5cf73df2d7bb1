// Renders a reply in each provider's wire format.
#pragma once

#include <string>
#include <vector>

#include "tests/fakes/json.h"
#include "tests/fakes/provider/script.h"

namespace perch::fakes {

struct Rendering {
  // The body for a request that does not stream.
  Json whole;
  // The server-sent events, each named by its "type". A cut reply has none
  // after its first delta.
  std::vector<Json> events;
};

// `reply.shell` is ignored: the caller turns it into `reply.tool`. `serial`
// makes the ids unique.
Rendering RenderMessages(const Reply& reply, const Json& model, const std::string& serial);
Rendering RenderResponses(const Reply& reply, const Json& model, const std::string& serial);

}  // namespace perch::fakes
