#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "supervisor/cluster/placement.h"
#include "supervisor/cluster/routes.h"

namespace perch {

// Offers a new session to one node after another, until one claims its key or names the node that
// has. An offer that got no answer may still be taken, and etcd then decides between the two.
class Starter {
 public:
  Starter(const NodeContext& node, Locator& locator, Presence& presence)
      : node_(node), locator_(locator), presence_(presence) {}

  // It blocks, and is safe to call from any thread.
  absl::StatusOr<v1::StartSessionResponse> Start(FrontCall& call, v1::StartSessionRequest request);

 private:
  struct Offer {
    v1::StartSessionRequest request;
    CallOptions options;
    std::string tenant;
  };
  // What this node knows of another, and that one has not yet reported.
  struct Lately {
    std::deque<absl::Time> sent;
    absl::Time failed = absl::InfinitePast();
  };

  absl::StatusOr<v1::StartSessionResponse> Place(const Offer& offer);
  absl::StatusOr<v1::StartSessionResponse> OfferTo(const std::string& id, const Offer& offer,
                                                   bool only_if_free);
  // Follows the answer to whichever node it names.
  absl::StatusOr<v1::StartSessionResponse> Follow(absl::StatusOr<v1::StartSessionResponse> answer,
                                                  const Offer& offer);
  // The answer for a request that could not be placed, unless its key has a node.
  absl::Status OwnerOr(const Offer& offer, absl::Status refusal);
  std::vector<NodeCandidate> Candidates();

  const NodeContext& node_;
  Locator& locator_;
  Presence& presence_;
  std::mutex mutex_;
  std::map<std::string, Lately> lately_;
};

}  // namespace perch
