#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "supervisor/cluster/channel.h"
#include "supervisor/cluster/transaction.h"

namespace perch {

// etcd's v3 API, on whichever member has a leader. Keys go in and come out without the cluster's
// prefix. Every call blocks, and is safe from any thread.
class EtcdClient {
 public:
  EtcdClient(const ClusterConfig& config, Dialer dialer);

  // After a timeout it sends the identical transaction again, so the outcome may be that of a
  // repeat. After NoQuorum the transaction may have been applied, or may be yet.
  absl::StatusOr<etcd::Outcome> Run(const Txn& transaction);
  absl::StatusOr<etcd::Entry> Get(const std::string& key);
  // Visits the keys under `prefix` in pages, as they are, or with `at_once` as they all were at the
  // revision that it returns.
  using Page = google::protobuf::RepeatedPtrField<etcd::Entry>;
  absl::StatusOr<int64_t> Scan(const std::string& prefix, bool at_once,
                               const std::function<absl::Status(const Page&)>& visit);

  absl::StatusOr<int64_t> GrantLease(absl::Duration life);
  // False if it has expired.
  absl::StatusOr<bool> RenewLease(int64_t id);
  // One brief try, which works after Close too.
  void RevokeLease(int64_t id);

  // Delivers the changes under `prefix` after `revision`, whole revisions at a time, until the
  // connection or `deliver` fails, or this is closed. OUT_OF_RANGE: etcd has compacted them away.
  using Events = google::protobuf::RepeatedPtrField<etcd::Event>;
  absl::Status Watch(const std::string& prefix, int64_t revision,
                     const std::function<absl::Status(const Events&)>& deliver);

  // The error of the last call, if no member answered it.
  absl::Status health() const;
  // Until a call succeeds, each tries every member only once.
  void ExpectOutage();
  // Makes every call give up at its next chance.
  void Close() { is_closed_ = true; }

 private:
  struct Endpoint {
    size_t index = 0;
    Target target;
  };
  Endpoint Current() const;
  void GiveUpOn(const Endpoint& endpoint, bool was_silent);
  Target Connect(size_t index) const;
  template <typename Response>
  absl::StatusOr<Response> Ask(const char* path, const google::protobuf::MessageLite& request);

  const std::vector<std::string> addresses_;
  const std::string prefix_;
  const Dialer dialer_;
  std::atomic<bool> is_closed_ = false;
  mutable std::mutex mutex_;
  std::vector<Target> targets_;
  size_t current_;
  absl::Status health_;
};

}  // namespace perch
