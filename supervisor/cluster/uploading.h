#pragma once

#include <string>

#include "supervisor/cluster/etcd_client.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Brings what a joining node's journal has into etcd. Where etcd has something else, that wins and
// the journal gives way, so that every node gives one answer. Every call blocks, and is safe to
// repeat. FAILED_PRECONDITION: the node has been removed.
class Uploader {
 public:
  Uploader(Services& services, EtcdClient& etcd, std::string self)
      : services_(services), etcd_(etcd), self_(std::move(self)) {}

  absl::Status ClaimKeys();
  absl::Status ClaimChats();
  // The journal's entries under `prefix`, for every node to copy.
  absl::Status Share(const std::string& prefix);
  // Forgets the spending that etcd counts under the node that a restored home was.
  absl::Status YieldSpending();

 private:
  // What to do about one page, if etcd has not changed meanwhile.
  struct Steps {
    Txn in_etcd;
    Batch in_journal;
  };
  using AddSteps = std::function<absl::Status(const Database::Entry&, const etcd::Entry&, Steps&)>;

  // Pages through the journal's keys under `from`. `add` gets each with what etcd has for it under
  // `to`.
  absl::Status Upload(const std::string& from, const std::string& to, size_t page_size,
                      const AddSteps& add);
  absl::Status GiveWay(Batch batch);

  Services& services_;
  EtcdClient& etcd_;
  const std::string self_;
};

}  // namespace perch
