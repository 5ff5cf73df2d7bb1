#include "supervisor/canary/bench/bench_runner.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "policy/environment.h"
#include "routing/canary/assignment.h"
#include "routing/canary/canary_spec.h"
#include "supervisor/workspace/git.h"
#include "supervisor/workspace/worktrees.h"

namespace perch {
namespace {

// How many of the control's units may show that a bench is pointless.
constexpr uint64_t kPatience = 9;

// The same for the same seed, in every release.
template <typename Item, typename Name>
void Shuffle(const std::string& seed, std::vector<Item>& items, Name name) {
  std::map<std::string, Item> by_lot;
  for (const Item& item : items) by_lot[DerivedId(absl::StrCat(seed, "/", name(item)))] = item;
  items.clear();
  for (const auto& [lot, item] : by_lot) items.push_back(item);
}

bool NeverRan(const v1::Session& session) {
  return session.state() == v1::SESSION_STATE_BLOCKED && !session.launched();
}

// Whether the runs after it would end in the same way.
bool NeedsOperator(const v1::Session& session) {
  return session.state() == v1::SESSION_STATE_BLOCKED || session.assignment().excluded() ||
         session.exit_reason() == v1::EXIT_REASON_RATE_LIMITED ||
         (session.exit_reason() == v1::EXIT_REASON_SPEND_LIMIT && session.traffic().calls() == 0);
}

bool LacksBills(const v1::ArmReport& arm) {
  return std::ranges::any_of(arm.gates(),
                             [](const v1::Gate& gate) {
                               return gate.kind() == v1::GATE_KIND_COST_REPORTED &&
                                      gate.state() == v1::GATE_STATE_FAILED;
                             }) &&
         arm.totals().unknown_cost_units() == arm.totals().units();
}

bool IsOpen(const v1::ArmReport& arm) {
  return arm.verdict() == v1::CANARY_VERDICT_INCONCLUSIVE && !LacksBills(arm);
}

}  // namespace

absl::StatusOr<std::string> ResolveCommit(const BenchTask& task) {
  const auto plan =
      Worktrees("", Git(BasicVariables(CurrentEnvironment()))).Plan(task.repository, task.commit);
  if (plan.ok()) return plan->base_commit();
  return absl::InvalidArgumentError(
      absl::StrCat("the task \"", OneLine(task.name, 80), "\": ", plan.status().message()));
}

absl::StatusOr<std::string> BenchRunner::Run(const Watcher& watcher) {
  PERCH_RETURN_IF_ERROR(Refresh());
  PERCH_ASSIGN_OR_RETURN(Runs next, FindRuns(0));
  for (uint64_t block = 0;; ++block) {
    const Runs earlier = std::exchange(next, {});
    if (!earlier.empty()) {
      PERCH_ASSIGN_OR_RETURN(next, FindRuns(block + 1));
    }
    for (const auto& [arm, session] : earlier) {
      if (!session.has_end_time()) running_.push_back(session.id());
    }
    // Only the block that was interrupted is completed. An older one's control is long past.
    if (!next.empty()) continue;
    // A verdict or a limit counts only once nothing that could still change it is running.
    while (WhyStop(block)) {
      if (running_.empty()) return *WhyStop(block);
      PERCH_RETURN_IF_ERROR(FinishOldest(watcher));
    }
    PERCH_RETURN_IF_ERROR(RunBlock(block, earlier, watcher));
  }
}

const BenchTask& BenchRunner::TaskOf(uint64_t block) {
  const uint64_t round = block / file_.tasks.size();
  if (round_ != round) {
    round_ = round;
    order_.clear();
    for (const BenchTask& task : file_.tasks) order_.push_back(&task);
    Shuffle(absl::StrCat(canary_.id(), "/round/", round), order_,
            [](const BenchTask* task) { return task->name; });
  }
  return *order_[block % order_.size()];
}

std::string BenchRunner::KeyOf(uint64_t block, const std::string& arm) const {
  return absl::StrCat("bench/", canary_.id(), "/", block, "/", arm);
}

absl::StatusOr<BenchRunner::Runs> BenchRunner::FindRuns(uint64_t block) {
  Runs runs;
  for (const v1::Arm& arm : canary_.spec().arms()) {
    v1::GetSessionRequest request;
    request.set_tenant(canary_.tenant());
    request.set_key(KeyOf(block, arm.name()));
    const absl::StatusOr<v1::GetSessionResponse> found = client_.Call(request);
    if (absl::IsNotFound(found.status())) continue;
    PERCH_RETURN_IF_ERROR(found.status());
    // A run whose node does not answer, or was removed, has no spec.
    const std::string& commit = found->session().spec().workspace().revision();
    if (!commit.empty()) commits_[TaskOf(block).name] = commit;
    runs[arm.name()] = found->session();
  }
  return runs;
}

bool BenchRunner::Wants(int arm) const {
  const v1::Canary& canary = report_.canary();
  const v1::Arm& wanted = canary.spec().arms(arm);
  if (canary.has_stop_time() || FindHalt(canary, wanted.name()) != nullptr) return false;
  return IsSameAsControl(wanted, canary.spec()) || IsOpen(report_.arms(arm));
}

std::optional<std::string> BenchRunner::WhyStop(uint64_t block) const {
  if (report_.canary().has_stop_time())
    return "the bench was stopped; a new --key starts it afresh";
  if (std::ranges::none_of(report_.arms(), IsOpen)) {
    return std::ranges::any_of(report_.arms(), LacksBills)
               ? "the provider reports no cost that perch can price"
               : "every arm has a verdict";
  }
  if (file_.max_repeats != 0 && block / file_.tasks.size() >= file_.max_repeats) {
    return absl::StrCat("every task has run ", file_.max_repeats,
                        " times; raise max_repeats to go on");
  }
  const uint64_t units = report_.arms(0).totals().units();
  const auto has_solved = [](const v1::ArmReport& arm) { return arm.totals().succeeded() > 0; };
  if (units >= std::clamp<uint64_t>(file_.tasks.size(), kPatience, 3 * kPatience) &&
      std::ranges::none_of(report_.arms(), has_solved)) {
    return absl::StrCat(
        "no run has succeeded on any arm, so see if the checks can pass: perch ls --association ",
        canary_.id());
  }
  const double spent = report_.spent_usd() + report_.held_usd();
  if (spent == 0 && units >= kPatience) {
    return "the runs cost nothing at the configured prices, so no arm can be cheaper";
  }
  double ended = 0;
  auto to_come = static_cast<double>(running_.size());
  for (int arm = 0; arm < report_.arms_size(); ++arm) {
    ended += report_.arms(arm).totals().sessions() + report_.arms(arm).outdated_units();
    to_come += Wants(arm) ? 1 : 0;
  }
  if (spent + (ended == 0 ? 0 : to_come * spent / ended) < file_.budget_usd) return std::nullopt;
  return "the budget would not cover another task; raise it to go on";
}

absl::Status BenchRunner::RunBlock(uint64_t block, const Runs& earlier, const Watcher& watcher) {
  // Settled first, so that what one arm's run shows cannot decide whether another's takes place.
  std::vector<std::string> arms;
  for (int arm = 0; arm < canary_.spec().arms_size(); ++arm) {
    const std::string& name = canary_.spec().arms(arm).name();
    const auto run = earlier.find(name);
    if (Wants(arm) && (run == earlier.end() || NeverRan(run->second))) arms.push_back(name);
  }
  Shuffle(absl::StrCat(canary_.id(), "/block/", block), arms, std::identity());
  for (const std::string& arm : arms) {
    // Until one run has gone well, so that a missing login or price costs no more than that.
    while (running_.size() >= (report_.spent_usd() > 0 ? file_.parallel : 1)) {
      PERCH_RETURN_IF_ERROR(FinishOldest(watcher));
    }
    const auto run = earlier.find(arm);
    absl::Status started = Start(block, arm, run == earlier.end() ? nullptr : &run->second);
    if (started.ok()) continue;
    PERCH_RETURN_IF_ERROR(Refresh());
    if (!report_.canary().has_stop_time() && FindHalt(report_.canary(), arm) == nullptr)
      return started;
  }
  return absl::OkStatus();
}

absl::Status BenchRunner::Start(uint64_t block, const std::string& arm,
                                const v1::Session* earlier) {
  const BenchTask& task = TaskOf(block);
  if (!commits_.contains(task.name)) {
    PERCH_ASSIGN_OR_RETURN(const std::string commit, ResolveCommit(task));
    commits_[task.name] = commit;
  }
  v1::StartSessionRequest request;
  request.set_tenant(canary_.tenant());
  request.set_key(KeyOf(block, arm));
  *request.mutable_environment() = environment_;
  v1::SessionSpec& spec = *request.mutable_spec();
  spec.mutable_agent()->set_name(canary_.spec().agent());
  spec.mutable_agent()->set_prompt(task.prompt);
  // It comes before the conversation, so no run finds another's in the provider's cache.
  spec.mutable_agent()->set_system_text(absl::StrCat("Run id: ", DerivedId(request.key()), "."));
  spec.mutable_workspace()->set_worktree_of(task.repository);
  spec.mutable_workspace()->set_revision(commits_[task.name]);
  spec.set_verify(task.check);
  spec.set_association_id(canary_.id());
  *spec.mutable_limits()->mutable_timeout() = ToProto(task.timeout);
  // Only a runaway may be cut short, since that counts as a failure.
  const double least_usd = report_.has_cost_cap_usd() ? report_.cost_cap_usd() : file_.budget_usd;
  spec.mutable_limits()->set_spend_usd(
      earlier != nullptr
          ? earlier->spec().limits().spend_usd()
          : std::max(file_.budget_usd - report_.spent_usd() - report_.held_usd(), least_usd));
  v1::Trial& trial = *spec.mutable_trial();
  trial.set_canary_id(canary_.id());
  trial.set_arm(arm);
  trial.set_task(task.name);
  trial.set_block(block);
  const absl::StatusOr<v1::StartSessionResponse> started = client_.Call(request);
  if (absl::IsAlreadyExists(started.status())) {
    return absl::FailedPreconditionError("another process is running this bench");
  }
  PERCH_RETURN_IF_ERROR(started.status());
  running_.push_back(started->session().id());
  return absl::OkStatus();
}

absl::Status BenchRunner::FinishOldest(const Watcher& watcher) {
  v1::WaitSessionRequest request;
  request.set_tenant(canary_.tenant());
  request.set_id(running_.front());
  running_.pop_front();
  PERCH_ASSIGN_OR_RETURN(const v1::WaitSessionResponse ended, client_.Call(request));
  PERCH_RETURN_IF_ERROR(Refresh());
  const v1::Session& session = ended.session();
  watcher(session, report_);
  if (!NeedsOperator(session)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("session ", session.id(), " cannot be measured: ",
                   session.exit_detail().empty()
                       ? "no gateway can stand on both sides of a proxy for this agent's login"
                       : session.exit_detail(),
                   "; once that is fixed, the same command goes on"));
}

absl::Status BenchRunner::Refresh() {
  v1::GetCanaryRequest request;
  request.set_tenant(canary_.tenant());
  request.set_id(canary_.id());
  PERCH_ASSIGN_OR_RETURN(v1::GetCanaryResponse response, client_.Call(request));
  report_ = std::move(*response.mutable_report());
  return absl::OkStatus();
}

}  // namespace perch
