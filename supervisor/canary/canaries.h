#pragma once

#include <map>
#include <string>

#include "perch/store/v1/records.pb.h"
#include "policy/config.h"
#include "supervisor/canary/canary_store.h"

namespace perch {

// What keeps a chat's session from entering a live canary.
struct ChatSoFar {
  // Its history took another path.
  bool has_turns = false;
  // It has a style of its own, which no arm would replace.
  bool has_level = false;
};

// Starts, steers and feeds canaries. The caller makes reading a record and changing it one step.
class Canaries {
 public:
  // `database` must outlive this. The first five calls need `write`.
  explicit Canaries(Database& database, BatchWriter write = nullptr)
      : write_(std::move(write)), store_(database) {}

  absl::StatusOr<v1::StartCanaryResponse> Start(const std::string& tenant,
                                                const v1::StartCanaryRequest& request,
                                                const Config& config);
  absl::StatusOr<v1::Canary> SetWeights(const std::string& tenant,
                                        const v1::SetCanaryWeightsRequest& request);
  absl::StatusOr<v1::Canary> HaltArm(const std::string& tenant, const v1::HaltArmRequest& request);
  absl::StatusOr<v1::Canary> Stop(const std::string& tenant, const std::string& id);
  absl::StatusOr<v1::ProxyCheck> RecordCheck(v1::ProxyCheck check);

  // Gives a new session its arm and that arm's path, if a canary has a place for it. Call it after
  // DecideBypass. `earlier` is the assignment that it or its chat already has. A new unit gets the
  // number `unit`, or else the canary's next.
  absl::Status Enter(const v1::Assignment* earlier, ChatSoFar chat, std::optional<uint64_t> unit,
                     v1::Session& session, Batch& batch) const;
  // Halts the arm of a session that is being stopped, if `reason` is a violation. Its result may
  // take much longer.
  absl::Status NoteStopping(const v1::Session& session, v1::ExitReason reason, Batch& batch) const;
  // Records a session's result, and halts its arm if that is due. Safe to repeat.
  absl::Status NoteResult(const v1::Session& session, Batch& batch) const;

 private:
  using Record = CanaryStore::Record;

  absl::Status EnterTrial(v1::Session& session) const;
  absl::Status EnterLive(const v1::Assignment* earlier, ChatSoFar chat,
                         std::optional<uint64_t> unit, v1::Session& session, Batch& batch) const;
  absl::Status NoteRun(const std::string& tenant, const CanaryStore::Run& run, Batch& batch) const;
  absl::StatusOr<v1::Canary> Write(const Record& record, Batch batch = {});

  const BatchWriter write_;
  const CanaryStore store_;
};

// Gives `spec` the model of its trial's arm, if it has a trial.
absl::Status ApplyTrial(const CanaryStore& store, const std::string& tenant, v1::SessionSpec& spec);

}  // namespace perch
