#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/database.h"
#include "base/elastic_pool.h"
#include "perch/store/v1/canary_records.pb.h"
#include "perch/v1/cluster_service.pb.h"
#include "supervisor/sessions/draft.h"
#include "supervisor/sessions/scheduler.h"

namespace perch {

// With this metadata, a node takes a new session only if it can start it at once.
inline constexpr char kOnlyIfFreeKey[] = "perch-only-if-free";
// With this, it gives the session that id.
inline constexpr char kSessionIdKey[] = "perch-session-id";

// What a node that offers a session to another says in that metadata.
struct Wishes {
  bool only_if_free = false;
  std::string session_id;
};

// What a node's own sessions and handlers need from the cluster that it is in. Safe to call from
// any thread, except where it says otherwise. A `done` runs on any thread.
class ClusterLink {
 public:
  virtual ~ClusterLink() = default;

  // For the calls that block.
  virtual ElasticPool& waits() = 0;

  // Claims the key for this node, and then starts the session here. It blocks.
  virtual absl::StatusOr<v1::StartSessionResponse> Start(const v1::StartSessionRequest& request,
                                                         Submission submission,
                                                         const Wishes& wishes) = 0;
  // Makes sure that no other node has the chat, and runs `work` on the loop. It blocks.
  virtual absl::Status WithChatHere(const std::string& tenant, const std::string& chat,
                                    const std::function<void()>& work) = 0;
  // Runs `change` on this node's copy of the tokens and canaries, and makes what it writes the
  // cluster's. It is run again if another node's change came first.
  virtual void Change(SharedChange change, ChangeDone done) = 0;

  // On any node. It blocks.
  virtual absl::StatusOr<v1::Session> FindSession(const std::string& tenant,
                                                  const std::string& id) = 0;
  // A session that has ended, whose node is gone, and that this node was just asked to serve.
  virtual std::optional<v1::Session> FindGuest(const std::string& tenant,
                                               const std::string& id) = 0;
  // Tells whether the chat of a tenant's run is open on any node. It blocks, and the result does
  // not.
  virtual std::function<bool(const store::v1::CanaryRunRecord&)> OpenChats(
      const std::string& tenant) = 0;

  // For the loop's thread only.
  virtual SharedBudget& budget() = 0;
  // This node's queue has changed.
  virtual void NoteQueue(const v1::QueueStatus& queue) = 0;
  // Then it launches nothing more, since its sessions count as LOST.
  virtual bool is_removed() const = 0;

  // These block.
  virtual v1::ListNodesResponse ListNodes() = 0;
  virtual absl::StatusOr<v1::Node> Drain(const v1::DrainNodeRequest& request) = 0;
  virtual absl::StatusOr<v1::Node> Remove(const v1::RemoveNodeRequest& request) = 0;
};

}  // namespace perch
