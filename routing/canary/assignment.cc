#include "routing/canary/assignment.h"

#include <algorithm>

#include "base/proto_time.h"

namespace perch {
namespace {

using store::v1::CanaryRunRecord;

bool IsProxyFailure(const CanaryRunRecord& run) {
  switch (run.exit_reason()) {
    case v1::EXIT_REASON_PROXY_DIED:
    case v1::EXIT_REASON_PROXY_EXITED_IDLE:
    case v1::EXIT_REASON_PROXY_HUNG:
    case v1::EXIT_REASON_PROXY_FAILED:
      return true;
    default:
      return run.path_reason() >= v1::PATH_REASON_PROXY_UNAVAILABLE &&
             run.path_reason() <= v1::PATH_REASON_PROXY_WRONG_MODE;
  }
}

bool RanThroughProxy(const CanaryRunRecord& run) {
  return run.launched() && (run.path() == v1::PATH_HEADROOM || run.path() == v1::PATH_CAVEMAN);
}

}  // namespace

const v1::ArmHalt* FindHalt(const v1::Canary& canary, const std::string& arm) {
  const auto halt = std::ranges::find(canary.halts(), arm, &v1::ArmHalt::arm);
  return halt == canary.halts().end() ? nullptr : &*halt;
}

void Halt(const std::string& arm, v1::HaltReason reason, const std::string& session_id,
          absl::Time now, v1::Canary& canary) {
  if (FindHalt(canary, arm) != nullptr) return;
  v1::ArmHalt& halt = *canary.add_halts();
  halt.set_arm(arm);
  halt.set_reason(reason);
  halt.set_session_id(session_id);
  *halt.mutable_time() = ToProto(now);
}

v1::Assignment Assign(double draw, store::v1::CanaryRecord& record) {
  const v1::Canary& canary = record.canary();
  const auto& arms = canary.spec().arms();
  double total = 0;
  for (const v1::Arm& arm : arms) total += arm.weight();

  v1::Assignment assignment;
  assignment.set_canary_id(canary.id());
  assignment.set_unit(record.units());
  record.set_units(record.units() + 1);
  // The control gets whatever no open candidate does.
  assignment.set_arm(arms[0].name());
  double taken = 0;
  for (int index = 1; index < arms.size(); ++index) {
    const v1::Arm& arm = arms[index];
    const double weight = FindHalt(canary, arm.name()) == nullptr ? arm.weight() : 0;
    (*assignment.mutable_chances())[arm.name()] = weight / total;
    if (draw * total >= taken && draw * total < taken + weight) assignment.set_arm(arm.name());
    taken += weight;
  }
  (*assignment.mutable_chances())[arms[0].name()] = (total - taken) / total;
  return assignment;
}

uint64_t UnitInCluster(const v1::Session& session) {
  const uint64_t micros = absl::ToUnixMicros(FromProto(session.create_time()));
  return micros * 1000 + std::hash<std::string>()(session.id()) % 1000;
}

CanaryRunRecord RunOf(const v1::Session& session) {
  CanaryRunRecord run;
  run.set_session_id(session.id());
  *run.mutable_assignment() = session.assignment();
  *run.mutable_create_time() = session.create_time();
  run.set_chat(session.spec().chat());
  run.set_chat_id(session.chat_id());
  if (!session.has_end_time()) return run;

  run.set_state(session.state());
  run.set_exit_reason(session.exit_reason());
  run.set_path(session.path());
  run.set_path_reason(session.path_reason());
  run.set_launched(session.launched());
  run.set_has_purposes(!session.purposes().empty());
  run.set_charged_usd(session.cost().charged_usd());
  if (session.has_start_time()) {
    *run.mutable_latency() =
        ToProto(FromProto(session.end_time()) - FromProto(session.start_time()));
  }
  v1::Traffic& traffic = *run.mutable_traffic() = session.traffic();
  traffic.clear_rewrites();
  traffic.clear_proxy_log();
  if (traffic.has_violation()) {
    traffic.mutable_violation()->clear_before();
    traffic.mutable_violation()->clear_after();
  }
  // An agent that sent nothing has sent it elsewhere, where a command may have had nothing to send.
  const bool sent_nothing = session.has_traffic() && traffic.requests() == 0 &&
                            session.spec().has_command() && session.has_exit_code();
  run.set_metered(sent_nothing || (!traffic.usage_by_model().empty() && !traffic.one_sided() &&
                                   session.cost().basis() != v1::COST_BASIS_UNKNOWN_USAGE));
  v1::Versions& versions = *run.mutable_versions();
  versions.set_agent_version(session.agent_version());
  // Only the model of a finished run is the one that the agent reported.
  if (session.executor_succeeded()) versions.set_model(session.model());
  const v1::AgentTask& task = session.spec().agent();
  if (session.style().reason() == v1::STYLE_REASON_CANARY &&
      session.style().level() == session.assignment().style() && task.skills().empty() &&
      task.profile() == v1::PROFILE_UNSPECIFIED) {
    versions.set_style_sha256(session.style().injected_sha256());
  }
  if (session.assignment().strayed()) {
    traffic.clear_effect();
    traffic.clear_cache_break_turn();
  } else if (!traffic.proxy_sha256().empty()) {
    versions.set_proxy_version(traffic.proxy_version());
    v1::ProxySetup& setup = *versions.mutable_proxy();
    setup.set_proxy_sha256(traffic.proxy_sha256());
    setup.set_helper_sha256(traffic.helper_sha256());
    setup.set_retrieval_exposed(traffic.retrieval_exposed());
    setup.set_mode(traffic.proxy_mode());
  }
  return run;
}

std::optional<v1::GateKind> ViolatedGate(const CanaryRunRecord& run) {
  if (run.has_purposes() && RanThroughProxy(run)) return v1::GATE_KIND_PURPOSES;
  if (run.assignment().strayed()) return std::nullopt;
  // A cancel or a timeout may have ended the session first.
  const v1::Traffic& traffic = run.traffic();
  switch (traffic.has_violation() ? traffic.violation().reason() : run.exit_reason()) {
    case v1::EXIT_REASON_VIOLATION_CREDENTIAL_CHANGED:
      return v1::GATE_KIND_CREDENTIALS;
    case v1::EXIT_REASON_VIOLATION_CONTENT_ALTERED:
      return v1::GATE_KIND_EXACT_CONTENT;
    case v1::EXIT_REASON_VIOLATION_CONTENT_LOST:
    case v1::EXIT_REASON_VIOLATION_RESPONSE_ALTERED:
      return v1::GATE_KIND_INTEGRITY;
    default:
      return traffic.has_violation() ? std::optional(v1::GATE_KIND_INTEGRITY) : std::nullopt;
  }
}

bool NoteEnd(const CanaryRunRecord& run, absl::Time now, store::v1::CanaryRecord& record) {
  const std::string& arm = run.assignment().arm();
  v1::Canary& canary = *record.mutable_canary();
  if (FindHalt(canary, arm) != nullptr) return false;
  if (ViolatedGate(run)) {
    Halt(arm, v1::HALT_REASON_VIOLATION, run.session_id(), now, canary);
    return true;
  }
  if (run.assignment().strayed()) return false;
  auto& failures = *record.mutable_proxy_failures();
  if (!IsProxyFailure(run)) return RanThroughProxy(run) && failures.erase(arm) > 0;
  if (++failures[arm] >= canary.spec().max_proxy_failures()) {
    Halt(arm, v1::HALT_REASON_PROXY_FAILURES, run.session_id(), now, canary);
  }
  return true;
}

}  // namespace perch
