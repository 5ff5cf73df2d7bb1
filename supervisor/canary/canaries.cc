#include "supervisor/canary/canaries.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "policy/limits.h"
#include "policy/style/style_choice.h"
#include "routing/canary/assignment.h"
#include "routing/canary/canary_spec.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr int kMaxCheckFailures = 1000;

double Draw() {
  std::random_device source;
  return std::uniform_real_distribution<double>(0, 1)(source);
}

// It would get the same style on every arm of a canary that compares styles.
bool FixesStyle(const v1::SessionSpec& spec, ChatSoFar chat, const v1::Canary& canary) {
  return canary.spec().arms(0).style() != v1::STYLE_LEVEL_UNSPECIFIED &&
         (chat.has_level || spec.agent().style() != v1::STYLE_LEVEL_UNSPECIFIED ||
          WantsStructuredOutput(spec.agent()));
}

std::string ExecutorOf(const v1::SessionSpec& spec) {
  return spec.has_agent() ? spec.agent().name() : "command";
}

bool IsDigest(const std::string& text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

void TakeArm(const v1::Canary& canary, v1::Assignment assignment, v1::Session& session) {
  const v1::Arm& arm = canary.spec().arms(FindArm(canary.spec(), assignment.arm()).value_or(0));
  const v1::Path path = arm.path();
  assignment.set_style(FindHalt(canary, arm.name()) == nullptr ? arm.style()
                                                               : v1::STYLE_LEVEL_UNSPECIFIED);
  const v1::Path named = session.spec().path();
  assignment.clear_excluded();
  assignment.set_strayed(named != v1::PATH_UNSPECIFIED && named != v1::PATH_AUTO && named != path);
  *session.mutable_assignment() = std::move(assignment);
  if (session.assignment().strayed() || !session.purposes().empty()) return;
  session.set_assigned_path(path);
  session.set_path(path);
  session.set_path_reason(v1::PATH_REASON_CANARY);
}

absl::StatusOr<v1::Canary> BenchOf(const CanaryStore& store, const std::string& tenant,
                                   const v1::Trial& trial) {
  PERCH_ASSIGN_OR_RETURN(const auto record, store.Load(tenant, trial.canary_id()));
  if (record && record->canary().spec().has_bench()) return record->canary();
  return absl::FailedPreconditionError(
      absl::StrCat("no bench has the id \"", OneLine(trial.canary_id(), 64), "\""));
}

void LogHalt(const v1::Canary& canary, const std::string& arm) {
  const v1::CanarySpec& spec = canary.spec();
  LogWarning("arm halted", {{"canary", canary.id()},
                            {"path", NameOfPath(spec.arms(FindArm(spec, arm).value_or(0)).path())},
                            {"reason", v1::HaltReason_Name(FindHalt(canary, arm)->reason())}});
}

}  // namespace

absl::StatusOr<v1::Canary> Canaries::Write(const Record& record, Batch batch) {
  CanaryStore::Save(record, batch);
  PERCH_RETURN_IF_ERROR(write_(batch));
  return record.canary();
}

absl::StatusOr<v1::StartCanaryResponse> Canaries::Start(const std::string& tenant,
                                                        const v1::StartCanaryRequest& request,
                                                        const Config& config) {
  const std::string& key = request.key();
  if (key.size() > kMaxNameBytes || std::ranges::any_of(key, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the key must be one line of at most ", kMaxNameBytes, " bytes"));
  }
  const std::string id =
      key.empty() ? RandomId() : DerivedId(absl::StrCat("canary/", tenant, "/", key));
  v1::StartCanaryResponse response;
  PERCH_ASSIGN_OR_RETURN(const std::optional<Record> earlier, store_.Load(tenant, id));
  if (earlier) {
    *response.mutable_canary() = earlier->canary();
    if (google::protobuf::util::MessageDifferencer::Equals(earlier->request(), request.spec()))
      return response;
    return absl::AlreadyExistsError(absl::StrCat("the key \"", key, "\" already names canary ", id,
                                                 ", which has another spec"));
  }
  Record record;
  *record.mutable_request() = request.spec();
  v1::Canary& canary = *record.mutable_canary();
  PERCH_ASSIGN_OR_RETURN(*canary.mutable_spec(), CompleteSpec(request.spec(), config));
  PERCH_ASSIGN_OR_RETURN(const std::optional<Record> live, store_.LoadLive(tenant));
  if (live && canary.spec().has_live()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "canary ", live->canary().id(),
        " is live; `perch canary ramp` changes its weights, and `perch canary stop` ends it"));
  }
  canary.set_id(id);
  canary.set_tenant(tenant);
  canary.set_key(key.empty() ? id : key);
  *canary.mutable_create_time() = ToProto(absl::Now());
  Batch batch;
  CanaryStore::Index(canary, batch);
  PERCH_ASSIGN_OR_RETURN(*response.mutable_canary(), Write(record, std::move(batch)));
  response.set_created(true);
  LogInfo("canary started", {{"canary", id}});
  return response;
}

absl::StatusOr<v1::Canary> Canaries::SetWeights(const std::string& tenant,
                                                const v1::SetCanaryWeightsRequest& request) {
  PERCH_ASSIGN_OR_RETURN(Record record, store_.Find(tenant, request.id()));
  v1::Canary& canary = *record.mutable_canary();
  if (!canary.spec().has_live() || canary.has_stop_time()) {
    return absl::FailedPreconditionError(absl::StrCat("canary ", canary.id(), " is not live"));
  }
  for (const auto& [name, weight] : request.weights()) {
    PERCH_ASSIGN_OR_RETURN(const int index, FindArm(canary.spec(), name));
    v1::Arm& arm = *canary.mutable_spec()->mutable_arms(index);
    if (weight > 0 && FindHalt(canary, arm.name()) != nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat(arm.name(), " is halted; only a new canary can try it again"));
    }
    arm.set_weight(weight);
  }
  PERCH_RETURN_IF_ERROR(CheckWeights(canary.spec()));
  return Write(record);
}

absl::StatusOr<v1::Canary> Canaries::HaltArm(const std::string& tenant,
                                             const v1::HaltArmRequest& request) {
  PERCH_ASSIGN_OR_RETURN(Record record, store_.Find(tenant, request.id()));
  v1::Canary& canary = *record.mutable_canary();
  PERCH_ASSIGN_OR_RETURN(const int index, FindArm(canary.spec(), request.arm()));
  if (index == 0) {
    return absl::FailedPreconditionError(
        "the control cannot be halted; `perch canary stop` ends the canary");
  }
  const std::string arm = canary.spec().arms(index).name();
  Halt(arm, v1::HALT_REASON_OPERATOR, "", absl::Now(), canary);
  LogHalt(canary, arm);
  return Write(record);
}

absl::StatusOr<v1::Canary> Canaries::Stop(const std::string& tenant, const std::string& id) {
  PERCH_ASSIGN_OR_RETURN(Record record, store_.Find(tenant, id));
  if (record.canary().has_stop_time()) return record.canary();
  if (id.empty() && record.canary().spec().has_bench()) {
    return absl::FailedPreconditionError(
        "no canary is live; to stop a bench for good, give its id");
  }
  *record.mutable_canary()->mutable_stop_time() = ToProto(absl::Now());
  Batch batch;
  CanaryStore::Retire(record.canary(), batch);
  LogInfo("canary stopped", {{"canary", record.canary().id()}});
  return Write(record, std::move(batch));
}

absl::StatusOr<v1::ProxyCheck> Canaries::RecordCheck(v1::ProxyCheck check) {
  if (check.path() != v1::PATH_HEADROOM && check.path() != v1::PATH_CAVEMAN) {
    return absl::InvalidArgumentError("a check's path must be headroom or caveman");
  }
  const v1::ProxySetup& setup = check.setup();
  if (setup.mode().size() > kMaxNameBytes)
    return absl::InvalidArgumentError("the mode is too long");
  const auto is_optional_digest = [](const std::string& text) {
    return text.empty() || IsDigest(text);
  };
  if (!IsDigest(setup.proxy_sha256()) || !is_optional_digest(setup.helper_sha256()) ||
      !is_optional_digest(check.corpus_sha256())) {
    return absl::InvalidArgumentError("a digest must be 64 hex digits in lower case");
  }
  if (check.failures_size() > kMaxCheckFailures) {
    return absl::InvalidArgumentError(
        absl::StrCat("a check has at most ", kMaxCheckFailures, " failures"));
  }
  for (std::string& failure : *check.mutable_failures()) failure = OneLine(failure, kMaxNameBytes);
  *check.mutable_time() = ToProto(absl::Now());
  Batch batch;
  CanaryStore::SaveCheck(check, batch);
  PERCH_RETURN_IF_ERROR(write_(batch));
  return check;
}

absl::Status Canaries::Enter(const v1::Assignment* earlier, ChatSoFar chat,
                             std::optional<uint64_t> unit, v1::Session& session,
                             Batch& batch) const {
  if (session.spec().has_trial()) {
    PERCH_RETURN_IF_ERROR(EnterTrial(session));
  } else {
    PERCH_RETURN_IF_ERROR(EnterLive(earlier, chat, unit, session, batch));
  }
  if (session.has_assignment()) CanaryStore::SaveRun(RunOf(session), batch);
  return absl::OkStatus();
}

absl::Status Canaries::EnterTrial(v1::Session& session) const {
  const v1::Trial& trial = session.spec().trial();
  PERCH_ASSIGN_OR_RETURN(const v1::Canary canary, BenchOf(store_, session.tenant(), trial));
  PERCH_ASSIGN_OR_RETURN(const int arm, FindArm(canary.spec(), trial.arm()));
  v1::Assignment assignment;
  assignment.set_canary_id(canary.id());
  assignment.set_arm(canary.spec().arms(arm).name());
  assignment.set_unit(trial.block());
  assignment.set_task(trial.task());

  absl::Status fits;
  const auto refuse = [&fits](const std::string& why) {
    fits.Update(absl::FailedPreconditionError(why));
  };
  if (canary.has_stop_time()) refuse("the bench has been stopped");
  if (FixesStyle(session.spec(), {}, canary)) refuse("the bench's arms set the style");
  if (FindHalt(canary, assignment.arm()) != nullptr)
    refuse("the arm " + assignment.arm() + " is halted");
  if (ExecutorOf(session.spec()) != canary.spec().agent())
    refuse("the bench is for " + canary.spec().agent());
  if (std::ranges::count(canary.spec().bench().tasks(), trial.task()) == 0) {
    refuse(absl::StrCat("the bench has no task \"", OneLine(trial.task(), 80), "\""));
  }
  PERCH_RETURN_IF_ERROR(
      store_.VisitRuns(canary.id(), trial.block(), [&](const CanaryStore::Run& run) {
        const v1::Assignment& other = run.assignment();
        if (run.session_id() != session.id() &&
            (other.arm() == assignment.arm() || other.task() != trial.task())) {
          refuse(absl::StrCat("block ", trial.block(), " already has session ", run.session_id(),
                              ", for this arm or another task"));
        }
      }));
  if (fits.ok()) TakeArm(canary, std::move(assignment), session);
  return fits;
}

absl::Status Canaries::EnterLive(const v1::Assignment* earlier, ChatSoFar chat,
                                 std::optional<uint64_t> unit, v1::Session& session,
                                 Batch& batch) const {
  const v1::SessionSpec& spec = session.spec();
  const bool may_enter =
      spec.path() == v1::PATH_AUTO && !chat.has_turns && session.purposes().empty();
  if (earlier == nullptr && !may_enter) return absl::OkStatus();
  PERCH_ASSIGN_OR_RETURN(std::optional<Record> record, store_.LoadLive(session.tenant()));
  if (!record) return absl::OkStatus();
  const v1::Canary& canary = record->canary();
  if (earlier != nullptr && earlier->canary_id() == canary.id()) {
    // Even a turn on another path, or an arm whose chats need rescuing would look cheap.
    TakeArm(canary, *earlier, session);
  } else if (may_enter && !FixesStyle(spec, chat, canary) &&
             ExecutorOf(spec) == canary.spec().agent() &&
             spec.agent().model() == canary.spec().live().model()) {
    if (unit) record->set_units(*unit);
    TakeArm(canary, Assign(Draw(), *record), session);
    if (!unit) CanaryStore::Save(*record, batch);
  }
  return absl::OkStatus();
}

absl::Status Canaries::NoteStopping(const v1::Session& session, v1::ExitReason reason,
                                    Batch& batch) const {
  if (!session.has_assignment()) return absl::OkStatus();
  CanaryStore::Run run = RunOf(session);
  run.set_exit_reason(reason);
  return ViolatedGate(run) ? NoteRun(session.tenant(), run, batch) : absl::OkStatus();
}

absl::Status Canaries::NoteResult(const v1::Session& session, Batch& batch) const {
  if (!session.has_assignment()) return absl::OkStatus();
  return NoteRun(session.tenant(), RunOf(session), batch);
}

absl::Status Canaries::NoteRun(const std::string& tenant, const CanaryStore::Run& run,
                               Batch& batch) const {
  const v1::Assignment& assignment = run.assignment();
  PERCH_ASSIGN_OR_RETURN(std::optional<Record> record, store_.Load(tenant, assignment.canary_id()));
  bool is_awaited = false;
  PERCH_RETURN_IF_ERROR(store_.VisitRuns(
      assignment.canary_id(), assignment.unit(), [&](const CanaryStore::Run& stored) {
        is_awaited |= stored.session_id() == run.session_id() &&
                      stored.state() == v1::SESSION_STATE_UNSPECIFIED;
      }));
  if (!record || !is_awaited) return absl::OkStatus();
  CanaryStore::SaveRun(run, batch);
  if (!NoteEnd(run, absl::Now(), *record)) return absl::OkStatus();
  CanaryStore::Save(*record, batch);
  if (FindHalt(record->canary(), assignment.arm()) != nullptr)
    LogHalt(record->canary(), assignment.arm());
  return absl::OkStatus();
}

absl::Status ApplyTrial(const CanaryStore& store, const std::string& tenant,
                        v1::SessionSpec& spec) {
  if (!spec.has_trial()) return absl::OkStatus();
  if (spec.path() != v1::PATH_UNSPECIFIED || !spec.chat().empty() || !spec.knowledge().empty()) {
    return absl::InvalidArgumentError(
        "a trial can have no path of its own, no chat, and no Memory or Context");
  }
  PERCH_ASSIGN_OR_RETURN(const v1::Canary canary, BenchOf(store, tenant, spec.trial()));
  PERCH_ASSIGN_OR_RETURN(const int arm, FindArm(canary.spec(), spec.trial().arm()));
  const std::string& model = canary.spec().arms(arm).model();
  if (spec.has_agent() && !model.empty()) spec.mutable_agent()->set_model(model);
  return absl::OkStatus();
}

}  // namespace perch
