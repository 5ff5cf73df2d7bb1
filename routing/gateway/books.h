#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "perch/gateway/v1/gateway.pb.h"
#include "policy/prices.h"
#include "routing/gateway/gateway_files.h"
#include "routing/gateway/verdict.h"
#include "routing/wire/reply.h"

namespace perch {

// A gateway's account of its session: the counts, the spending, and the verdict that ends it. Safe
// to call from any thread.
class Books {
 public:
  explicit Books(const gateway::v1::Plan& plan);

  template <typename Change>
  void Update(Change change) {
    const std::lock_guard lock(mutex_);
    change(*account_.mutable_traffic());
    MarkChanged();
  }
  // Counts one of the agent's requests, and returns its number.
  uint64_t AddRequest();
  // Counts what the provider billed for a call that it did not refuse. `model` is the request's.
  void AddUsage(const std::string& model, const ModelReply& reply, size_t request_bytes);

  // Whether `model` may be called. If the spend limit forbids it, that ends the session.
  bool MayCall(const std::string& model);

  // Ends the session, unless it has been ended. No call is made after this.
  void Stop(const Verdict& verdict);
  struct Evidence {
    uint64_t turn = 0;
    absl::string_view before;
    absl::string_view after;
  };
  void StopForViolation(const Verdict& verdict, const Evidence& evidence);
  // UNSPECIFIED while the session may go on.
  v1::ExitReason stop_reason() const;

  // Readable from a change until the next Save, and from a Stop on.
  int changed_fd() const { return changed_.get(); }
  int stopped_fd() const { return stopped_.get(); }
  // Replaces the account's file. A `complete` one survives power loss.
  absl::Status Save(bool complete);

 private:
  void MarkChanged();
  void StopLocked(const Verdict& verdict);

  const GatewayFiles files_;
  const int64_t spend_limit_micros_;
  PriceTable prices_;
  const UniqueFd changed_;
  const UniqueFd stopped_;

  mutable std::mutex mutex_;
  gateway::v1::Account account_;
  bool is_saved_ = true;
  double spent_micros_ = 0;
};

// Sets the effect, unless the one so far says more.
void RaiseEffect(v1::ProxyEffect effect, v1::Traffic& traffic);
void AddLatency(absl::Duration added, v1::Traffic& traffic);

}  // namespace perch
