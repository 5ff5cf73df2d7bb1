#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "base/repeater.h"
#include "supervisor/cluster/claim_record.h"
#include "supervisor/cluster/context.h"

namespace perch {

// Stores sessions that have ended and can never launch, under those of their keys that are free. It
// blocks.
absl::Status StoreEnded(Services& services, const std::vector<store::v1::SessionRecord>& records);

// The archive's record of a session, if that can change no more. It blocks.
absl::StatusOr<std::optional<v1::Session>> FindArchived(const NodeContext& node,
                                                        const std::string& tenant,
                                                        const std::string& id);

// It has ended, and its key cannot be submitted again.
bool IsFinal(const v1::Session& session);

// For the sessions whose output this node does not have. Returns how many had quotes. It blocks.
absl::StatusOr<size_t> ClearInheritedQuotes(Services& services,
                                            const cluster::v1::ClearQuotesRequest& request);

// Takes over the keys of removed nodes whose heir this one is. Each gets its session's final
// record, or one that says LOST, and so expires here in time like any other.
class Inheritance {
 public:
  explicit Inheritance(const NodeContext& node) : node_(node) {}

  void Start();
  void Wake() { thread_.Wake(); }
  void Stop() { thread_.Stop(); }

  // Blocks until nothing is left to take over. Safe to repeat.
  absl::Status TakeAll();

 private:
  absl::Status TakeFrom(Peer removed);
  absl::Status TakeClaims(Peer& removed, const std::vector<etcd::Entry>& entries);
  absl::StatusOr<v1::Session> FinalRecord(Peer& removed, const KeyName& key,
                                          const cluster::v1::Claim& claim);
  absl::Status EndRuns();

  const NodeContext& node_;
  std::mutex mutex_;
  // By the id of a removed node.
  std::map<std::string, absl::Time> silent_since_;
  Repeater thread_;
};

}  // namespace perch
