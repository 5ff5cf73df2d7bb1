// Which arm a session gets, and when an arm gets no more. Pure decisions.
#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "perch/store/v1/canary_records.pb.h"

namespace perch {

// Null unless the arm is halted.
const v1::ArmHalt* FindHalt(const v1::Canary& canary, const std::string& arm);
// Does nothing to an arm that is halted. `session_id` may be empty.
void Halt(const std::string& arm, v1::HaltReason reason, const std::string& session_id,
          absl::Time now, v1::Canary& canary);

// Gives a live canary's next unit to an arm, by `draw`, which is uniform in [0, 1).
v1::Assignment Assign(double draw, store::v1::CanaryRecord& record);

// A unit's number that needs no counter, and so holds through joinings and a new etcd. It follows
// the sessions' order as far as the nodes' clocks agree.
uint64_t UnitInCluster(const v1::Session& session);

// What is kept of a session that has an assignment.
store::v1::CanaryRunRecord RunOf(const v1::Session& session);

// The gate that the run fails by itself, if any.
std::optional<v1::GateKind> ViolatedGate(const store::v1::CanaryRunRecord& run);

// Halts the arm of a run that has just ended, if that is due. Returns whether `record` changed.
bool NoteEnd(const store::v1::CanaryRunRecord& run, absl::Time now,
             store::v1::CanaryRecord& record);

}  // namespace perch
