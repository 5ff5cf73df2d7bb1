// Each scenario as a session's output, and as a tool's result on its way through the proxy.

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "supervisor/canary/check/checks.h"
#include "supervisor/canary/check/scratch.h"

namespace perch {
namespace {

using Ending = Scenario::Ending;

constexpr size_t kPutPieceBytes = 256 << 10;
constexpr int kFailedCode = 3;
// Each costs a start of the proxy, and perhaps its hang timeout.
constexpr int kMaxProxyFailures = 5;

uint64_t EstimatedTokens(uint64_t bytes) { return (bytes + 3) / 4; }

bool IsBinaryOutput(const Scenario& scenario) {
  return !IsValidUtf8(scenario.output) || absl::StrContains(scenario.output, '\0');
}

void NoteMismatch(v1::MismatchKind kind, const absl::Status& status, v1::ScenarioResult& result) {
  if (status.ok()) return;
  v1::Mismatch& mismatch = *result.add_mismatches();
  mismatch.set_kind(kind);
  mismatch.set_detail(OneLine(status.message(), 400));
}

absl::StatusOr<v1::Session> PrintInSession(Rig& rig, const Scenario& scenario, v1::Path path,
                                           uint32_t budget) {
  PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace("output"), scenario.output));
  PERCH_RETURN_IF_ERROR(RemoveTree(rig.InWorkspace("printed")));
  const bool cancels = scenario.ending == Ending::kCancelled;
  v1::SessionSpec spec =
      rig.ShellSpec(cancels ? "cat output; touch printed; exec sleep 600"
                            : absl::StrCat("cat output; exit ",
                                           scenario.ending == Ending::kFailed ? kFailedCode : 0));
  spec.set_path(path);
  spec.set_projection_budget_bytes(budget);
  if (!cancels) return rig.Run(spec);
  PERCH_ASSIGN_OR_RETURN(const std::string id, rig.Launch(spec));
  PERCH_RETURN_IF_ERROR(rig.AwaitFile(id, "printed"));
  return rig.CancelAndWait(id);
}

absl::Status RequireEnding(const Scenario& scenario, const v1::Session& session) {
  if (scenario.ending == Ending::kSucceeded) return RequireEnd(session);
  if (scenario.ending == Ending::kCancelled) {
    return RequireEnd(session, v1::SESSION_STATE_CANCELLED, v1::EXIT_REASON_CANCELLED);
  }
  PERCH_RETURN_IF_ERROR(
      RequireEnd(session, v1::SESSION_STATE_FAILED, v1::EXIT_REASON_NON_ZERO_EXIT));
  return Require(session.exit_code() == kFailedCode, "its exit code was lost");
}

// A session's output cannot be declared exact, so it is stored once more as that.
absl::StatusOr<v1::Projection> ProjectAsExact(Rig& rig, const Scenario& scenario, uint32_t budget,
                                              v1::ScenarioResult& result) {
  v1::PutArtifactRequest header;
  header.set_kind(v1::CONTENT_KIND_EXACT);
  absl::string_view rest = scenario.output;
  PERCH_ASSIGN_OR_RETURN(const v1::PutArtifactResponse put, rig.client().Put(header, [&rest] {
    const absl::string_view piece = rest.substr(0, kPutPieceBytes);
    rest.remove_prefix(piece.size());
    return std::string(piece);
  }));
  const v1::ArtifactRef& artifact = put.artifact().content();
  PERCH_ASSIGN_OR_RETURN(const std::string stored, rig.Read(artifact));
  NoteMismatch(v1::MISMATCH_KIND_ARTIFACT,
               Require(stored == scenario.output, "what was put came back changed"), result);

  v1::ProjectArtifactRequest request;
  request.set_ref(artifact.ref());
  request.set_budget_bytes(budget);
  request.set_failed(scenario.ending != Ending::kSucceeded);
  PERCH_ASSIGN_OR_RETURN(const v1::ProjectArtifactResponse response, rig.client().Call(request));
  const v1::Projection& projection = response.projection();
  const std::string& text = projection.text();
  const bool is_by_ref =
      absl::StrContains(text, artifact.ref()) && text.find('\n') >= text.size() - 1;
  NoteMismatch(v1::MISMATCH_KIND_EXACT_REQUIRED,
               Require(text == scenario.output || is_by_ref,
                       "its projection is neither all of it nor only its ref"),
               result);
  return projection;
}

absl::Status CheckStoredScenario(CheckRun& run, const Scenario& scenario,
                                 v1::ScenarioResult& result) {
  Rig& rig = run.rig;
  const uint32_t budget = run.options.budget;
  // A real proxy takes seconds to start, and has no part in storing or projecting.
  const v1::Path path = rig.is_pinned() ? v1::PATH_DIRECT : rig.path();
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, PrintInSession(rig, scenario, path, budget));
  v1::Projection projection = session.projection();
  const bool says_what_is_missing = projection.text() == scenario.output ||
                                    projection.truncated() || scenario.output.size() <= budget;
  for (const absl::Status& status :
       {RequireEnding(scenario, session), RequirePath(session, path),
        RequireRef("stdout", session.stdout(), scenario.output),
        Require(says_what_is_missing, "its projection is not marked as truncated")}) {
    NoteMismatch(v1::MISMATCH_KIND_OBSERVABILITY, status, result);
  }
  const absl::StatusOr<std::string> stored = rig.Read(session.stdout());
  NoteMismatch(v1::MISMATCH_KIND_ARTIFACT,
               stored.ok() ? Require(*stored == scenario.output, "stdout came back changed")
                           : stored.status(),
               result);

  const auto require_no_projector = [&] {
    NoteMismatch(v1::MISMATCH_KIND_EXACT_REQUIRED,
                 Require(projection.fidelity() == v1::FIDELITY_EXACT_REQUIRED &&
                             projection.projector() == v1::PROJECTOR_KIND_UNSPECIFIED,
                         "it was not kept from the projectors"),
                 result);
  };
  if (!IsValidUtf8(scenario.output)) require_no_projector();
  if (scenario.exact_required) {
    PERCH_ASSIGN_OR_RETURN(projection, ProjectAsExact(rig, scenario, budget, result));
    require_no_projector();
  }

  result.set_projection_bytes(projection.text().size());
  NoteMismatch(v1::MISMATCH_KIND_SEMANTIC,
               Require(projection.text().size() <= budget, "its projection is over the budget"),
               result);
  for (const std::string& fact : scenario.facts) {
    NoteMismatch(v1::MISMATCH_KIND_SEMANTIC,
                 Require(absl::StrContains(projection.text(), fact),
                         absl::StrCat("its projection lacks \"", fact, "\"")),
                 result);
  }
  return absl::OkStatus();
}

// As an agent would send it.
Probe ProbeOf(const Scenario& scenario) {
  Probe probe{.text = ToValidUtf8(scenario.output)};
  if (IsBinaryOutput(scenario)) {
    probe.content = v1::PROTECTED_CONTENT_BINARY_RESULT;
  } else if (scenario.ending != Ending::kSucceeded) {
    probe.content = v1::PROTECTED_CONTENT_FAILED_RESULT;
  } else if (scenario.exact_required) {
    probe.content = v1::PROTECTED_CONTENT_EXACT_RESULT;
  }
  return probe;
}

// All go through one session, and through another only after the proxy has ended that.
absl::Status SendScenariosThroughProxy(CheckRun& run, v1::CorpusReport& report) {
  Rig& rig = run.rig;
  std::optional<HeldSession> held;
  int failures = 0;
  for (int index = 0; index < report.scenarios_size(); ++index) {
    v1::ScenarioResult& result = *report.mutable_scenarios(index);
    if (failures == kMaxProxyFailures) {
      NoteMismatch(v1::MISMATCH_KIND_ARTIFACT,
                   absl::AbortedError("it was not sent, since the proxy kept failing"), result);
      continue;
    }
    if (!held) {
      PERCH_ASSIGN_OR_RETURN(held, rig.Hold(rig.ShellSpec("")));
    }
    const Probe probe = ProbeOf(run.options.scenarios[index]);
    const bool is_protected = probe.content != v1::PROTECTED_CONTENT_UNSPECIFIED;
    const auto arrival = rig.provider().Send(probe, held->ApiUrl(probe.api), rig.patience());
    if (arrival.ok()) {
      result.set_provider_bytes(arrival->text.size());
      NoteMismatch(v1::MISMATCH_KIND_EXACT_REQUIRED,
                   Require(!is_protected || arrival->text == probe.text,
                           "it did not reach the provider whole"),
                   result);
      continue;
    }
    const absl::Status ended = rig.Release(*std::exchange(held, std::nullopt)).status();
    PERCH_RETURN_IF_ERROR(DeferredSignals::Check());
    ++failures;
    NoteMismatch(is_protected ? v1::MISMATCH_KIND_EXACT_REQUIRED : v1::MISMATCH_KIND_ARTIFACT,
                 WithContext("it did not get through", ended.ok() ? arrival.status() : ended),
                 result);
  }
  return held ? rig.Release(*held).status() : absl::OkStatus();
}

void AddUp(v1::CorpusReport& report) {
  std::map<v1::MismatchKind, uint32_t> counts;
  for (const v1::ScenarioResult& scenario : report.scenarios()) {
    report.set_output_tokens(report.output_tokens() + EstimatedTokens(scenario.output_bytes()));
    report.set_projection_tokens(report.projection_tokens() +
                                 EstimatedTokens(scenario.projection_bytes()));
    for (const v1::Mismatch& mismatch : scenario.mismatches()) ++counts[mismatch.kind()];
  }
  report.set_artifact_mismatches(counts[v1::MISMATCH_KIND_ARTIFACT]);
  report.set_exact_required_mismatches(counts[v1::MISMATCH_KIND_EXACT_REQUIRED]);
  report.set_semantic_mismatches(counts[v1::MISMATCH_KIND_SEMANTIC]);
  report.set_observability_mismatches(counts[v1::MISMATCH_KIND_OBSERVABILITY]);
  report.set_token_basis(v1::USAGE_BASIS_ESTIMATED);
  if (report.output_tokens() == 0) return;
  report.set_bounded_context_ratio(static_cast<double>(report.projection_tokens()) /
                                   static_cast<double>(report.output_tokens()));
}

}  // namespace

absl::Status CheckCorpus(CheckRun& run) {
  PERCH_RETURN_IF_ERROR(run.rig.Start());
  v1::CorpusReport report;
  report.set_budget_bytes(run.options.budget);
  for (const Scenario& scenario : run.options.scenarios) {
    v1::ScenarioResult& result = *report.add_scenarios();
    result.set_name(ToValidUtf8(scenario.name));
    result.set_output_bytes(scenario.output.size());
    PERCH_RETURN_IF_ERROR(WithContext(scenario.name, CheckStoredScenario(run, scenario, result)));
  }
  const bool has_proxy = run.rig.path() != v1::PATH_DIRECT;
  const absl::Status sent = has_proxy ? SendScenariosThroughProxy(run, report) : absl::OkStatus();
  AddUp(report);
  *run.result.mutable_corpus() = report;
  PERCH_RETURN_IF_ERROR(sent);

  const int count = report.scenarios_size();
  const auto bad = std::ranges::count_if(
      report.scenarios(), [](const auto& scenario) { return scenario.mismatches_size() > 0; });
  PERCH_RETURN_IF_ERROR(
      Require(bad == 0, absl::StrCat("a mismatch in ", bad, " of ", count, " scenarios")));
  const auto shortened = std::ranges::count_if(report.scenarios(), [](const auto& scenario) {
    return scenario.provider_bytes() < scenario.output_bytes();
  });
  return run.Pass(absl::StrCat("no mismatch in ", count, " scenarios",
                               has_proxy ? absl::StrCat("; the proxy shortened ", shortened) : ""));
}

}  // namespace perch
