#include "supervisor/sessions/launch_plan.h"

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/proto_time.h"
#include "executors/agents/invocation.h"
#include "policy/environment.h"
#include "supervisor/sessions/node_output.h"
#include "supervisor/sessions/request.h"
#include "supervisor/workspace/checkout.h"

namespace perch {
namespace {

using store::v1::ChatRecord;
using store::v1::SessionRecord;

// Only a missing program may be NOT_FOUND.
absl::Status SetupError(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::FailedPreconditionError(status.message()) : status;
}

uint64_t Milliseconds(absl::Duration duration) {
  return absl::ToInt64Milliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

template <typename T>
T OrDefault(T requested, T usual) {
  return requested == T() ? usual : requested;
}

keeper::v1::Limits LimitsFor(const v1::SessionSpec& spec, const LimitsConfig& config) {
  const v1::Limits& asked = spec.limits();
  const bool agent = spec.has_agent();
  keeper::v1::Limits limits;
  limits.set_timeout_ms(Milliseconds(OrDefault(
      FromProto(asked.timeout()), agent ? config.agent_timeout : config.command_timeout)));
  limits.set_stall_ms(Milliseconds(OrDefault(FromProto(asked.stall_timeout()),
                                             agent ? config.stall_timeout : absl::ZeroDuration())));
  limits.set_linger_ms(Milliseconds(config.linger));
  limits.set_stop_grace_ms(Milliseconds(config.stop_grace));
  limits.set_memory_bytes(OrDefault(asked.memory_bytes(), config.memory));
  limits.set_processes(OrDefault(asked.processes(), config.processes));
  limits.set_output_bytes(OrDefault(asked.output_bytes(), config.output));
  return limits;
}

// Works out one session's launch, step by step.
class Planner {
 public:
  Planner(Services& services, const SessionRecord& record)
      : services_(services),
        record_(record),
        session_(record.session()),
        agent_(FindAgent(session_.spec().agent().name())),
        scratch_(services.DirectoryOf(session_.id()).path()) {}

  absl::StatusOr<LaunchPlan> Plan(const v1::Environment& variables) {
    PERCH_RETURN_IF_ERROR(SetupError(LoadChat()));
    PERCH_RETURN_IF_ERROR(SetupError(ReadyWorkspace()));
    BuildEnvironment(variables);
    if (variables.has_umask()) umask_ = variables.umask();
    PERCH_RETURN_IF_ERROR(agent_ ? PlanAgent() : PlanCommand());
    PERCH_RETURN_IF_ERROR(SetupError(PlanCheck()));
    *plan_.launch.mutable_limits() = LimitsFor(session_.spec(), services_.config.limits);
    if (!services_.cgroup_parent.empty()) {
      plan_.launch.set_cgroup(JoinPath(services_.cgroup_parent, "perch-" + session_.id()));
    }
    return std::move(plan_);
  }

 private:
  absl::Status LoadChat() {
    if (session_.spec().chat().empty()) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(const auto chat,
                           services_.journal.FindChat(session_.tenant(), session_.spec().chat()));
    chat_ = chat.value_or(ChatRecord());
    return absl::OkStatus();
  }

  absl::Status ReadyWorkspace() {
    std::string path = session_.spec().workspace().directory();
    if (record_.has_worktree()) {
      const Worktrees& worktrees = services_.worktrees;
      // A chat's later turns go on in the worktree of its first.
      if (chat_.chat().turns() == 0) {
        PERCH_RETURN_IF_ERROR(
            WithContext("cannot make the worktree", worktrees.Create(record_.worktree())));
      }
      path = JoinPath(worktrees.RootOf(record_.worktree()), record_.worktree().subdirectory());
    }
    PERCH_ASSIGN_OR_RETURN(directory_, ResolveDirectory(path));
    return absl::OkStatus();
  }

  void BuildEnvironment(const v1::Environment& variables) {
    Environment base = BasicVariables(services_.environment, services_.config.pass_variables);
    if (agent_) {
      const std::string provider = ProviderOf(*agent_, session_.spec().agent().model());
      base.merge(CredentialsOf(provider, services_.environment));
      environment_ = ForAgent(provider, ApplyVariables(variables, std::move(base)));
    } else {
      environment_ = ForCommand(ApplyVariables(variables, std::move(base)));
    }
    environment_["PWD"] = directory_;
    // So that a perch command inside the session finds it.
    environment_["PERCH_TENANT"] = session_.tenant();
    if (!record_.has_worktree()) return;
    // A caller inside a git hook has these, and they would lead out of the worktree.
    for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"})
      environment_.erase(name);
  }

  absl::StatusOr<std::string> Find(const std::string& program) const {
    return FindProgram(program, ValueOf(environment_, "PATH"), directory_);
  }

  absl::Status PlanCommand() {
    const auto& argv = session_.spec().command().argv();
    PERCH_ASSIGN_OR_RETURN(const std::string path, Find(argv[0]));
    *plan_.launch.mutable_executor() = CommandStep(path, {argv.begin(), argv.end()});
    return absl::OkStatus();
  }

  absl::Status PlanAgent() {
    const absl::StatusOr<std::string> path = Find(services_.config.agents.at(*agent_).binary);
    if (!path.ok()) {
      return absl::NotFoundError(
          absl::StrCat(path.status().message(), ": install it, or set binary under [agents.",
                       NameOf(*agent_), "] in ", services_.home.config_file));
    }
    plan_.agent_version = services_.installations.Prepare(*agent_, *path, environment_);
    absl::StatusOr<Invocation> invocation = Invoke();
    PERCH_RETURN_IF_ERROR(SetupError(invocation.status()));
    invocation->arguments.insert(invocation->arguments.begin(), *path);
    keeper::v1::Step& step = *plan_.launch.mutable_executor();
    step = StepOf(*path, {invocation->arguments, invocation->environment, directory_});
    step.set_input(std::move(invocation->input));
    plan_.launch.set_agent(std::string(NameOf(*agent_)));
    return absl::OkStatus();
  }

  absl::StatusOr<Invocation> Invoke() const {
    v1::AgentTask task = session_.spec().agent();
    PERCH_ASSIGN_OR_RETURN(ArtifactReader prompt,
                           services_.artifacts.Open(session_.tenant(), session_.prompt().ref()));
    PERCH_ASSIGN_OR_RETURN(*task.mutable_prompt(), prompt.Read(0, prompt.size()));
    // Apart from the keeper's files, since the agent is told this path.
    const std::string files = JoinPath(scratch_, "agent");
    PERCH_ASSIGN_OR_RETURN(Invocation invocation,
                           BuildInvocation(*agent_, task,
                                           {.directory = directory_,
                                            .scratch_directory = files,
                                            .conversation_id = chat_.conversation_id(),
                                            .provider_urls = services_.config.provider_urls,
                                            .environment = environment_}));
    PERCH_RETURN_IF_ERROR(MakeDirectory(files));
    for (const auto& [name, content] : invocation.files) {
      PERCH_RETURN_IF_ERROR(WriteFile(JoinPath(files, name), content));
    }
    return invocation;
  }

  absl::Status PlanCheck() {
    const std::string& check = session_.spec().verify();
    if (check.empty()) return absl::OkStatus();
    *plan_.launch.mutable_check() = CommandStep("/bin/sh", {"sh", "-c", check});
    if (!record_.has_worktree()) return absl::OkStatus();
    // So that the diff holds the executor's work, and nothing that the check builds.
    PERCH_ASSIGN_OR_RETURN(const Program snapshot,
                           services_.worktrees.Snapshot(record_.worktree(), scratch_));
    *plan_.launch.mutable_snapshot() = StepOf(snapshot.argv[0], snapshot);
    return absl::OkStatus();
  }

  keeper::v1::Step CommandStep(const std::string& path, std::vector<std::string> argv) const {
    Program program{std::move(argv), environment_, directory_};
    AddNodePreload(services_.home, program.environment);
    return StepOf(path, std::move(program));
  }

  keeper::v1::Step StepOf(const std::string& path, Program program) const {
    program.environment[kSessionIdVariable] = session_.id();
    keeper::v1::Step step;
    step.set_program(path);
    for (std::string& argument : program.argv) step.add_argv(std::move(argument));
    for (std::string& entry : ToEntries(program.environment))
      step.add_environment(std::move(entry));
    step.set_directory(program.directory);
    if (umask_) step.set_umask(*umask_);
    return step;
  }

  Services& services_;
  const SessionRecord& record_;
  const v1::Session& session_;
  const std::optional<Agent> agent_;
  const std::string scratch_;
  ChatRecord chat_;
  std::string directory_;
  Environment environment_;
  std::optional<uint32_t> umask_;
  LaunchPlan plan_;
};

}  // namespace

absl::StatusOr<LaunchPlan> PlanLaunch(Services& services, const SessionRecord& record,
                                      const v1::Environment& variables) {
  return Planner(services, record).Plan(variables);
}

}  // namespace perch
