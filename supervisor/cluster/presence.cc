#include "supervisor/cluster/presence.h"

#include <google/protobuf/util/message_differencer.h>

#include "base/on_loop.h"
#include "base/process.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "routing/paths/pin_check.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/joining.h"
#include "supervisor/cluster/layout.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

// Every node hears each update, so a change of load alone waits this long.
constexpr absl::Duration kLoadInterval = absl::Seconds(1);
constexpr absl::Duration kBeat = absl::Milliseconds(250);
constexpr absl::Duration kSurveyInterval = absl::Seconds(30);

bool DiffersBeyondLoad(v1::Node now, const v1::Node& before) {
  now.set_queued(before.queued());
  now.set_running(before.running());
  return !google::protobuf::util::MessageDifferencer::Equals(now, before);
}

bool MatchesPin(absl::string_view name, const Config& config, const Home& home) {
  const auto* slot = std::ranges::find(kPinSlots, name, &PinSlot::name);
  return CheckPin(*slot, config, home).matches();
}

}  // namespace

absl::Status Presence::Load() {
  const absl::StatusOr<std::string> drain = node_.services.database->Get(layout::kDrain);
  if (!absl::IsNotFound(drain.status())) PERCH_RETURN_IF_ERROR(drain.status());
  if (drain.ok()) drain_ = v1::DRAIN_MODE_ON;
  Survey();
  return absl::OkStatus();
}

void Presence::Start() {
  thread_.Start([this] { return Beat(); });
  surveyor_.Start([this, surveyed = &node_.services.config(), at = SteadyNow()]() mutable {
    // A reload makes a new config.
    const Config* config = &node_.services.config();
    if (std::exchange(surveyed, config) != config || SteadyNow() - at > kSurveyInterval) {
      Survey();
      at = SteadyNow();
    }
    const absl::Status store = node_.services.CheckStore();
    const std::lock_guard lock(mutex_);
    store_ = store;
    return kLoadInterval;
  });
}

void Presence::Stop() {
  surveyor_.Stop();
  thread_.Stop();
  if (lease_ != 0) node_.etcd.RevokeLease(std::exchange(lease_, 0));
}

void Presence::Survey() {
  const Services& services = node_.services;
  Config config = services.config();
  config.paths = services.CurrentPaths();
  v1::Node found;
  for (const auto& [agent, settings] : config.agents) {
    if (FindProgram(settings.binary, ValueOf(services.environment, "PATH"), "/").ok())
      found.add_agents(std::string(NameOf(agent)));
  }
  if (MatchesPin("headroom", config, services.home)) found.add_paths(v1::PATH_HEADROOM);
  if (MatchesPin("caveman", config, services.home)) found.add_paths(v1::PATH_CAVEMAN);
  const std::lock_guard lock(mutex_);
  surveyed_ = std::move(found);
}

void Presence::NoteQueue(const v1::QueueStatus& queue) {
  const std::lock_guard lock(mutex_);
  queue_ = queue;
}

v1::Node Presence::Snapshot(bool counts_arriving) const {
  const Config& config = node_.services.config();
  absl::Status fault = node_.mirror.health();
  fault.Update(node_.etcd.health());
  const std::lock_guard lock(mutex_);
  fault.Update(enrolment_);
  fault.Update(store_);
  v1::Node node = surveyed_;
  node.set_version(PERCH_VERSION);
  node.mutable_labels()->insert(config.placement.labels.begin(), config.placement.labels.end());
  (*node.mutable_labels())[kNodeLabel] = config.cluster.name;
  node.set_drain(drain_);
  node.set_max_running(config.queue.max_running);
  node.set_queued(queue_.queued() + (counts_arriving ? arriving_ : 0));
  node.set_running(queue_.running());
  node.set_archives(node_.archive != nullptr);
  node.set_problem(ToValidUtf8(fault.message()));
  node.set_state(drain_ != v1::DRAIN_MODE_OFF ? v1::NODE_STATE_DRAINING
                 : fault.ok()                 ? v1::NODE_STATE_READY
                                              : v1::NODE_STATE_IMPAIRED);
  return node;
}

v1::Node Presence::Describe() {
  // The queue first: a session's result is in the backlog before the session leaves the queue.
  OnLoop(node_.services.loop, [this] { NoteQueue(node_.manager.QueueStatus()); });
  v1::Node node = Glance();
  uint32_t chats = 0;
  node_.services.database
      ->Scan(layout::kChats, "",
             [&chats](absl::string_view, absl::string_view) { return ++chats != 0; })
      .IgnoreError();
  node.set_open_chats(chats);
  if (node_.archive == nullptr) return node;
  node.set_unarchived(node_.archive->Backlog());
  if (node.problem().empty()) node.set_problem(ToValidUtf8(node_.archive->Health().message()));
  return node;
}

absl::Status Presence::Drain(const v1::DrainNodeRequest& request) {
  // On the loop, so that two requests leave the journal and the memory in the same mode.
  PERCH_RETURN_IF_ERROR(OnLoop(node_.services.loop, [&]() -> absl::Status {
    // A pod's stop must not undo an operator's drain.
    if (request.mode() == v1::DRAIN_MODE_UNTIL_RESTART && Glance().drain() == v1::DRAIN_MODE_ON)
      return absl::OkStatus();
    if (request.mode() != v1::DRAIN_MODE_UNTIL_RESTART) {
      Batch batch;
      request.mode() == v1::DRAIN_MODE_ON ? batch.Put(layout::kDrain, "")
                                          : batch.Delete(layout::kDrain);
      PERCH_RETURN_IF_ERROR(node_.services.database->Write(batch, Durability::kSynced));
    }
    const std::lock_guard lock(mutex_);
    drain_ = request.mode();
    return absl::OkStatus();
  }));
  LogInfo("drain set", {{"mode", v1::DrainMode_Name(request.mode())}});
  thread_.Wake();
  if (!request.cancel_sessions()) return absl::OkStatus();
  return OnLoop(node_.services.loop, [this] {
    absl::Status status;
    // A copy, since a cancel can end a session at once.
    const auto runners = node_.manager.runners();
    for (const auto& [id, runner] : runners) {
      status.Update(node_.manager.Cancel(runner->session().tenant(), id).status());
    }
    return status;
  });
}

absl::StatusOr<std::shared_ptr<void>> Presence::TakePlace(bool only_if_free) {
  const Config& config = node_.services.config();
  const std::string name = "node " + config.cluster.name;
  const std::lock_guard lock(mutex_);
  if (drain_ == v1::DRAIN_MODE_UNTIL_RESTART) {
    return Declined(absl::UnavailableError(name + " is draining for a restart"));
  }
  if (drain_ == v1::DRAIN_MODE_ON) {
    return Declined(absl::FailedPreconditionError(
        absl::StrCat(name, " is draining, and takes no new session until `perch node resume ",
                     config.cluster.name, "`")));
  }
  if (!store_.ok()) return Declined(WithContext(name, store_));
  if (queue_.queued() + arriving_ >= config.queue.max_queued) {
    return Declined(absl::ResourceExhaustedError(
        absl::StrCat("the queue of ", name, " is full, with ", queue_.queued(), " sessions")));
  }
  if (only_if_free && queue_.queued() + queue_.running() + arriving_ >= config.queue.max_running) {
    return Declined(absl::ResourceExhaustedError(name + " is busy"));
  }
  ++arriving_;
  return std::shared_ptr<void>(this, [this](void*) {
    const std::lock_guard lock(mutex_);
    --arriving_;
  });
}

absl::Duration Presence::Beat() {
  if (node_.roster.is_self_removed()) {
    if (lease_ != 0) node_.etcd.RevokeLease(std::exchange(lease_, 0));
  } else if (!Publish().ok()) {
    renewed_ = absl::InfinitePast();
  }
  return kBeat;
}

absl::Status Presence::Publish() {
  const ClusterConfig& config = node_.services.config().cluster;
  // In an etcd that has lost the cluster, there is nothing to be present in.
  PERCH_RETURN_IF_ERROR(node_.mirror.health());
  if (const absl::Time now = SteadyNow(); lease_ != 0 && now - renewed_ > config.lease / 3) {
    PERCH_ASSIGN_OR_RETURN(const bool is_alive, node_.etcd.RenewLease(lease_));
    if (!is_alive) lease_ = 0;
    renewed_ = now;
  }
  if (lease_ == 0) {
    const absl::Status enrolled = Enrol(config, node_.etcd, node_.self());
    if (!absl::IsUnavailable(enrolled)) {
      const std::lock_guard lock(mutex_);
      enrolment_ = enrolled;
    }
    PERCH_RETURN_IF_ERROR(enrolled);
    renewed_ = SteadyNow();
    PERCH_ASSIGN_OR_RETURN(lease_, node_.etcd.GrantLease(config.lease));
    last_.Clear();
  }
  // A session is for a moment both arriving and queued, and a report stands for a second.
  const v1::Node node = Snapshot(/*counts_arriving=*/false);
  const bool load_is_due = SteadyNow() - published_ > kLoadInterval &&
                           node.queued() + node.running() != last_.queued() + last_.running();
  if (!load_is_due && !DiffersBeyondLoad(node, last_)) return absl::OkStatus();
  last_.Clear();
  PERCH_RETURN_IF_ERROR(
      node_.etcd.Run(Txn().Put(layout::kPresence + node_.self(), node.SerializeAsString(), lease_))
          .status());
  last_ = node;
  published_ = SteadyNow();
  return absl::OkStatus();
}

}  // namespace perch
