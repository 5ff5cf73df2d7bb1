// Where each of a client's calls goes. Every route may block, and ends its call sooner or later.
#pragma once

#include "supervisor/cluster/front_call.h"
#include "supervisor/cluster/locator.h"
#include "supervisor/cluster/presence.h"

namespace perch {

class Starter;

// All of it outlives every call.
struct Routing {
  Target own() const { return node.roster.Find(node.self()).target; }

  const NodeContext& node;
  Locator& locator;
  Presence& presence;
  Starter& starter;
};

void Route(const Routing& routing, const FrontCallPtr& call);

// The rest return an error only if they have done nothing with the call.

absl::Status RouteGet(const Routing& routing, const FrontCallPtr& call);
absl::Status RouteCancel(const Routing& routing, const FrontCallPtr& call);
absl::Status RouteWait(const Routing& routing, const FrontCallPtr& call);
absl::Status RouteWatch(const Routing& routing, const FrontCallPtr& call);

absl::Status RoutePut(const Routing& routing, const FrontCallPtr& call);
absl::Status RouteArtifactRead(const Routing& routing, const FrontCallPtr& call,
                               const std::string& ref, bool needs_bytes);
absl::Status RoutePin(const Routing& routing, const FrontCallPtr& call);
absl::Status RoutePurge(const Routing& routing, const FrontCallPtr& call);

}  // namespace perch
