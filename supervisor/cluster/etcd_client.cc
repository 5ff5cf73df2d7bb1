#include "supervisor/cluster/etcd_client.h"

#include "absl/time/clock.h"
#include "base/steady_time.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr absl::Duration kAttemptTimeout = absl::Milliseconds(1500);
// Outlasts an election with etcd's default timeouts, and one member that hangs.
constexpr absl::Duration kPatience = absl::Seconds(5);
constexpr absl::Duration kPause = absl::Milliseconds(50);
constexpr absl::Duration kHeartbeat = absl::Milliseconds(500);
constexpr int kPageEntries = 500;

template <typename Keyed>
void AddPrefix(const std::string& prefix, Keyed& keyed) {
  keyed.mutable_key()->insert(0, prefix);
  if constexpr (requires { keyed.mutable_end(); }) {
    if (!keyed.end().empty()) keyed.mutable_end()->insert(0, prefix);
  }
}

void AddPrefixes(const std::string& prefix, etcd::Transaction& transaction) {
  for (etcd::Condition& condition : *transaction.mutable_conditions()) AddPrefix(prefix, condition);
  for (auto* steps : {transaction.mutable_then(), transaction.mutable_otherwise()}) {
    for (etcd::Step& step : *steps) {
      if (step.has_range()) AddPrefix(prefix, *step.mutable_range());
      if (step.has_put()) AddPrefix(prefix, *step.mutable_put());
      if (step.has_erase()) AddPrefix(prefix, *step.mutable_erase());
    }
  }
}

}  // namespace

EtcdClient::EtcdClient(const ClusterConfig& config, Dialer dialer)
    : addresses_(config.etcd),
      prefix_(config.prefix + "/"),
      dialer_(std::move(dialer)),
      // Spreads the nodes over the members.
      current_(std::hash<std::string>()(config.name) % addresses_.size()) {
  for (size_t index = 0; index < addresses_.size(); ++index) targets_.push_back(Connect(index));
}

Target EtcdClient::Connect(size_t index) const {
  // With this header a member that has no leader refuses at once, and ends its watches.
  return {dialer_.Dial(addresses_[index], false), addresses_[index], {{"hasleader", "true"}}};
}

EtcdClient::Endpoint EtcdClient::Current() const {
  const std::lock_guard lock(mutex_);
  return {current_, targets_[current_]};
}

void EtcdClient::GiveUpOn(const Endpoint& endpoint, bool was_silent) {
  const std::lock_guard lock(mutex_);
  if (current_ == endpoint.index) current_ = (current_ + 1) % targets_.size();
  // After a partition, TCP can take minutes to try an old connection again.
  if (was_silent && targets_[endpoint.index].channel == endpoint.target.channel) {
    targets_[endpoint.index] = Connect(endpoint.index);
  }
}

absl::Status EtcdClient::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

void EtcdClient::ExpectOutage() {
  const std::lock_guard lock(mutex_);
  health_ = NoQuorum("it has not been asked yet");
}

template <typename Response>
absl::StatusOr<Response> EtcdClient::Ask(const char* path,
                                         const google::protobuf::MessageLite& request) {
  // In an outage, each member gets one try.
  const absl::Time deadline = SteadyNow() + (health().ok() ? kPatience : absl::ZeroDuration());
  absl::Status failure = absl::CancelledError("the daemon is stopping");
  for (size_t tries = 0; !is_closed_ && (tries < addresses_.size() || SteadyNow() < deadline);) {
    const Endpoint endpoint = Current();
    const absl::Time start = SteadyNow();
    absl::StatusOr<Response> response =
        CallOne<Response>(endpoint.target, path, request, {.timeout = kAttemptTimeout});
    if (!IsUnreachable(response.status())) {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(health_, absl::OkStatus()).ok()) LogInfo("etcd answers");
      if (response.ok()) return response;
      return WithContext("etcd", response.status());
    }
    failure = response.status();
    GiveUpOn(endpoint, SteadyNow() - start > kAttemptTimeout / 2);
    if (++tries % addresses_.size() == 0) absl::SleepFor(kPause);
  }
  const std::lock_guard lock(mutex_);
  if (health_.ok() && !is_closed_)
    LogWarning("etcd does not answer", {{"cause", failure.message()}});
  return health_ = NoQuorum(failure.message());
}

absl::StatusOr<etcd::Outcome> EtcdClient::Run(const Txn& transaction) {
  etcd::Transaction request = transaction.message();
  AddPrefixes(prefix_, request);
  PERCH_ASSIGN_OR_RETURN(etcd::Outcome outcome,
                         Ask<etcd::Outcome>("/etcdserverpb.KV/Txn", request));
  for (etcd::StepResult& result : *outcome.mutable_results()) {
    for (etcd::Entry& entry : *result.mutable_range()->mutable_entries()) {
      entry.mutable_key()->erase(0, prefix_.size());
    }
  }
  return outcome;
}

absl::StatusOr<etcd::Entry> EtcdClient::Get(const std::string& key) {
  PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome, Run(Txn().Get(key)));
  return EntryAt(outcome, 0);
}

absl::StatusOr<int64_t> EtcdClient::Scan(const std::string& prefix, bool at_once,
                                         const std::function<absl::Status(const Page&)>& visit) {
  int64_t revision = 0;
  for (std::string first = prefix;;) {
    PERCH_ASSIGN_OR_RETURN(
        const etcd::Outcome outcome,
        Run(Txn().List(first, EndOfPrefix(prefix), kPageEntries, at_once ? revision : 0)));
    if (outcome.results().empty()) return absl::InternalError("etcd's answer has no range");
    if (revision == 0) revision = outcome.header().revision();
    const etcd::Entries& page = outcome.results(0).range();
    PERCH_RETURN_IF_ERROR(visit(page.entries()));
    if (!page.more() || page.entries().empty()) return revision;
    first = page.entries().rbegin()->key() + '\0';
  }
}

absl::StatusOr<int64_t> EtcdClient::GrantLease(absl::Duration life) {
  etcd::LeaseGrant request;
  request.set_seconds(absl::ToInt64Seconds(absl::Ceil(life, absl::Seconds(1))));
  PERCH_ASSIGN_OR_RETURN(const etcd::Lease lease,
                         Ask<etcd::Lease>("/etcdserverpb.Lease/LeaseGrant", request));
  return lease.id();
}

absl::StatusOr<bool> EtcdClient::RenewLease(int64_t id) {
  etcd::LeaseName request;
  request.set_id(id);
  // The method is a stream, and one of a single message each way is a unary call on the wire.
  PERCH_ASSIGN_OR_RETURN(const etcd::Lease lease,
                         Ask<etcd::Lease>("/etcdserverpb.Lease/LeaseKeepAlive", request));
  return lease.seconds() > 0;
}

void EtcdClient::RevokeLease(int64_t id) {
  etcd::LeaseName request;
  request.set_id(id);
  CallOne<etcd::Lease>(Current().target, "/etcdserverpb.Lease/LeaseRevoke", request,
                       {.timeout = absl::Milliseconds(300)})
      .IgnoreError();
}

absl::Status EtcdClient::Watch(const std::string& prefix, int64_t revision,
                               const std::function<absl::Status(const Events&)>& deliver) {
  const Endpoint endpoint = Current();
  Duplex stream(endpoint.target, "/etcdserverpb.Watch/Watch");
  etcd::WatchRequest request;
  request.mutable_create()->set_key(prefix_ + prefix);
  request.mutable_create()->set_end(EndOfPrefix(prefix_ + prefix));
  request.mutable_create()->set_start_revision(revision + 1);
  const absl::Time start = SteadyNow();
  absl::Time last_heard = start;
  bool is_open = stream.Write(request, absl::Now() + kAttemptTimeout);
  // Only to hear that the member lives. Some releases report a revision that they have not sent.
  request.mutable_progress();
  while (is_open && !is_closed_ && SteadyNow() - last_heard < kAttemptTimeout) {
    etcd::WatchResponse response;
    const Duplex::Heard heard = stream.Read(response, absl::Now() + kHeartbeat / 5);
    if (heard == Duplex::Heard::kSilent) {
      if (SteadyNow() - last_heard > kHeartbeat)
        is_open = stream.Write(request, absl::Now() + kHeartbeat);
      continue;
    }
    if (heard == Duplex::Heard::kEnded) break;
    if (response.cancelled()) return absl::OutOfRangeError("etcd has ended the watch");
    for (etcd::Event& event : *response.mutable_events()) {
      event.mutable_entry()->mutable_key()->erase(0, prefix_.size());
    }
    if (!response.events().empty()) PERCH_RETURN_IF_ERROR(deliver(response.events()));
    last_heard = SteadyNow();
  }
  if (!is_closed_) GiveUpOn(endpoint, SteadyNow() - last_heard > 2 * kHeartbeat);
  return NoQuorum("the watch has broken");
}

}  // namespace perch
