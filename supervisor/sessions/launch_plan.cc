#include "supervisor/sessions/launch_plan.h"

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "executors/agents/invocation.h"
#include "policy/environment.h"
#include "policy/knowledge_choice.h"
#include "supervisor/access/start_policy.h"
#include "supervisor/sessions/node_output.h"
#include "supervisor/sessions/request.h"
#include "supervisor/sessions/session_knowledge.h"
#include "supervisor/sessions/session_path.h"
#include "supervisor/sessions/session_style.h"
#include "supervisor/sessions/session_user.h"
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

keeper::v1::Limits KeeperLimits(const v1::Limits& own, const LimitsConfig& config) {
  keeper::v1::Limits limits;
  limits.set_timeout_ms(Milliseconds(FromProto(own.timeout())));
  limits.set_stall_ms(Milliseconds(FromProto(own.stall_timeout())));
  limits.set_linger_ms(Milliseconds(config.linger));
  limits.set_stop_grace_ms(Milliseconds(config.stop_grace));
  limits.set_memory_bytes(own.memory_bytes());
  limits.set_processes(own.processes());
  limits.set_output_bytes(own.output_bytes());
  return limits;
}

// Works out one session's launch, step by step.
class Planner {
 public:
  Planner(Services& services, SessionRecord& record,
          const std::optional<keeper::v1::Gateway>& gateway)
      : services_(services),
        record_(record),
        session_(*record.mutable_session()),
        gateway_(gateway),
        agent_(FindAgent(session_.spec().agent().name())),
        user_(UserIn(record.user())),
        scratch_(ScratchOf(services.home, record)) {}

  absl::StatusOr<LaunchPlan> Plan(const v1::Environment& variables) {
    PERCH_RETURN_IF_ERROR(CheckUser(services_.config(), services_.home, record_));
    PERCH_RETURN_IF_ERROR(SetupError(LoadChat()));
    if (record_.sets_style() != v1::STYLE_LEVEL_UNSPECIFIED) {
      PERCH_RETURN_IF_ERROR(SetupError(PlanStyle(services_, record_).status()));
      return LaunchPlan{.refusal = Outcome{v1::EXIT_REASON_STYLE_SET, AnswerStyleMessage(record_)},
                        .session = session_};
    }
    PERCH_RETURN_IF_ERROR(SetupError(CheckPolicy(variables)));
    PERCH_RETURN_IF_ERROR(SetupError(ReadyScratch()));
    PERCH_RETURN_IF_ERROR(SetupError(ReadyWorkspace()));
    if (agent_) {
      const absl::StatusOr<std::string> text = PlanStyle(services_, record_);
      PERCH_RETURN_IF_ERROR(SetupError(text.status()));
      style_text_ = *text;
    }
    BuildEnvironment(variables);
    if (variables.has_umask()) umask_ = variables.umask();
    PERCH_ASSIGN_OR_RETURN(const std::string program, FindExecutor());
    PERCH_ASSIGN_OR_RETURN(
        path_, PlanPath(services_, {agent_, program, directory_, environment_, source_tokens_},
                        gateway_, record_));
    LaunchPlan plan{.refusal = path_.refusal};
    if (path_.gateway_step) {
      *plan.request.mutable_prepare()->mutable_gateway() = *path_.gateway_step;
    } else if (!plan.refusal) {
      PERCH_RETURN_IF_ERROR(SetupError(PlanSteps(program, *plan.request.mutable_launch())));
    }
    plan.session = std::move(session_);
    return plan;
  }

 private:
  absl::Status LoadChat() {
    if (session_.spec().chat().empty()) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(const auto chat,
                           services_.journal.FindChat(session_.tenant(), session_.spec().chat()));
    chat_ = chat.value_or(ChatRecord());
    // A session that is submitted again can bring Memory into the chat ahead of one that is queued.
    if (chat_.chat().turns() == 0 || !session_.purposes().empty()) return absl::OkStatus();
    return DecideBypass(std::nullopt, {chat_.purposes().begin(), chat_.purposes().end()}, session_);
  }

  // Again, since the config may have changed, and a key that is sent again keeps its first spec.
  absl::Status CheckPolicy(const v1::Environment& variables) const {
    if (session_.caller().empty()) return absl::OkStatus();
    const Config& config = services_.config();
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(user_));
    PERCH_RETURN_IF_ERROR(CheckMayStart(config, session_.tenant(), session_.spec(), variables));
    if (!record_.has_worktree()) return absl::OkStatus();
    return CheckMayBranchFrom(config, session_.tenant(), services_.worktrees, record_.worktree());
  }

  absl::Status ReadyScratch() const {
    if (!user_) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(user_));
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(JoinPath(scratch_, "tmp")));
    return CopyNodePreload(scratch_);
  }

  absl::Status ReadyWorkspace() {
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(user_));
    std::string path = session_.spec().workspace().directory();
    if (record_.has_worktree()) {
      const Worktrees& worktrees = services_.worktrees;
      // A chat's later turns go on in the worktree of its first, and a gateway comes after it.
      if (chat_.chat().turns() == 0 && !gateway_) {
        PERCH_RETURN_IF_ERROR(
            WithContext("cannot make the worktree", worktrees.Create(record_.worktree())));
      }
      path = JoinPath(worktrees.RootOf(record_.worktree()), record_.worktree().subdirectory());
      session_.mutable_worktree()->set_base_commit(record_.worktree().base_commit());
      session_.mutable_worktree()->set_directory(ToValidUtf8(worktrees.RootOf(record_.worktree())));
    }
    PERCH_ASSIGN_OR_RETURN(directory_, ResolveDirectory(path));
    if (session_.caller().empty()) return absl::OkStatus();
    // A link may have changed since the last check, or be part of the worktree's commit.
    if (!record_.has_worktree())
      return CheckMayWorkIn(services_.config(), session_.tenant(), directory_);
    PERCH_ASSIGN_OR_RETURN(const std::string root, RealPath(session_.worktree().directory()));
    if (PathWithin(root, directory_)) return absl::OkStatus();
    return absl::PermissionDeniedError("the directory is a link that leads out of the worktree");
  }

  void BuildEnvironment(const v1::Environment& variables) {
    Environment base = BasicVariables(services_.environment, services_.config().pass_variables);
    const std::string provider = agent_ ? ProviderOf(*agent_, session_.spec().agent().model()) : "";
    if (agent_) base.merge(CredentialsOf(provider, services_.environment));
    environment_ = ApplyVariables(variables, std::move(base));
    source_tokens_ = TakeSourceTokens(services_.config().knowledge, environment_);
    for (const std::string& name : record_.token_variables()) environment_.erase(name);
    environment_.erase(services_.config().archive.access_key_variable);
    environment_.erase(services_.config().archive.secret_key_variable);
    environment_ =
        agent_ ? ForAgent(provider, std::move(environment_)) : ForCommand(std::move(environment_));
    UndoEnclosingGateway(environment_);
    if (user_) {
      environment_ = EnvironmentOf(*user_, std::move(environment_));
      environment_["TMPDIR"] = JoinPath(scratch_, "tmp");
    }
    environment_["PWD"] = directory_;
    // So that a perch command inside the session finds it.
    environment_["PERCH_TENANT"] = session_.tenant();
    if (!record_.has_worktree()) return;
    // A caller inside a git hook has these, and they would lead out of the worktree.
    for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"})
      environment_.erase(name);
  }

  absl::StatusOr<std::string> FindExecutor() {
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(user_));
    const std::string& name =
        agent_ ? services_.config().agents.at(*agent_).binary : session_.spec().command().argv(0);
    absl::StatusOr<std::string> path = FindProgram(name, ValueOf(environment_, "PATH"), directory_);
    if (!agent_) return path;
    if (!path.ok()) {
      return absl::NotFoundError(
          absl::StrCat(path.status().message(), user_ ? " for the user " + user_->name : "",
                       ": install it, or set binary under [agents.", NameOf(*agent_), "] in ",
                       services_.home.config_file));
    }
    session_.set_agent_version(
        OneLine(services_.installations.Prepare(*agent_, *path, environment_), 100));
    return path;
  }

  absl::Status PlanSteps(const std::string& program, keeper::v1::Launch& launch) {
    // First, since the check gets nothing of the gateway.
    PERCH_RETURN_IF_ERROR(PlanCheck(launch));
    session_.clear_traffic();
    if (path_.routes_model || !session_.knowledge().empty()) UseGateway(launch);
    if (agent_) {
      PERCH_RETURN_IF_ERROR(PlanAgent(program, launch));
    } else {
      const auto& argv = session_.spec().command().argv();
      *launch.mutable_executor() = CommandStep(program, {argv.begin(), argv.end()});
    }
    *launch.mutable_limits() = KeeperLimits(record_.limits(), services_.config().limits);
    if (user_) *launch.mutable_user() = record_.user();
    if (!services_.cgroup_parent.empty()) {
      launch.set_cgroup(JoinPath(services_.cgroup_parent, "perch-" + session_.id()));
    }
    return absl::OkStatus();
  }

  void UseGateway(keeper::v1::Launch& launch) {
    launch.set_uses_gateway(true);
    if (!gateway_->mcp_url().empty()) {
      environment_["PERCH_MCP_URL"] = gateway_->mcp_url();
      environment_["PERCH_MCP_TOKEN"] = gateway_->mcp_token();
    }
    ExemptLoopback(environment_);
    if (!path_.routes_model) return;
    session_.mutable_traffic();
    MarkGateway(gateway_->url(), environment_);
    if (agent_) return;
    environment_["ANTHROPIC_BASE_URL"] = gateway_->url() + "/anthropic";
    environment_["OPENAI_BASE_URL"] = gateway_->url() + "/openai/v1";
  }

  absl::Status PlanAgent(const std::string& program, keeper::v1::Launch& launch) const {
    PERCH_ASSIGN_OR_RETURN(Invocation invocation, Invoke());
    invocation.arguments.insert(invocation.arguments.begin(), program);
    keeper::v1::Step& step = *launch.mutable_executor();
    step = StepOf(program, {invocation.arguments, invocation.environment, directory_});
    step.set_input(std::move(invocation.input));
    launch.set_agent(std::string(NameOf(*agent_)));
    return absl::OkStatus();
  }

  absl::StatusOr<Invocation> Invoke() const {
    v1::AgentTask task = session_.spec().agent();
    PERCH_ASSIGN_OR_RETURN(ArtifactReader prompt,
                           services_.artifacts.Open(session_.tenant(), session_.prompt().ref()));
    PERCH_ASSIGN_OR_RETURN(*task.mutable_prompt(), prompt.Read(0, prompt.size()));
    // Apart from the keeper's files, since the agent is told this path.
    const std::string files = JoinPath(scratch_, "agent");
    InvocationContext context{.directory = directory_,
                              .scratch_directory = files,
                              .conversation_id = chat_.conversation_id(),
                              .provider_urls = services_.config().provider_urls,
                              .environment = environment_};
    if (!style_text_.empty()) {
      absl::StrAppend(task.mutable_system_text(), task.system_text().empty() ? "" : "\n\n",
                      style_text_);
    }
    context.had_other_system_text = chat_.has_injected_sha256();
    if (chat_.injected_sha256() != session_.style().injected_sha256())
      context.new_style_text = style_text_;
    if (path_.routes_model || !session_.purposes().empty()) {
      context.gateway = {
          .url = path_.routes_model ? absl::StrCat(gateway_->url(), "/", path_.route.api) : "",
          .route = path_.route,
          .mcp_url = gateway_ ? gateway_->mcp_url() : "",
          .in_chat = !session_.chat_id().empty(),
          .excludes_other_servers = !session_.purposes().empty()};
    }
    PERCH_ASSIGN_OR_RETURN(Invocation invocation, BuildInvocation(*agent_, task, context));
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActingAs::Begin(user_));
    PERCH_RETURN_IF_ERROR(MakeDirectory(files));
    for (const auto& [name, content] : invocation.files) {
      PERCH_RETURN_IF_ERROR(WriteUntrusted(JoinPath(files, name), content));
    }
    return invocation;
  }

  absl::Status PlanCheck(keeper::v1::Launch& launch) const {
    const std::string& check = session_.spec().verify();
    if (check.empty()) return absl::OkStatus();
    *launch.mutable_check() = CommandStep("/bin/sh", {"sh", "-c", check});
    if (!record_.has_worktree()) return absl::OkStatus();
    // So that the diff holds the executor's work, and nothing that the check builds.
    PERCH_ASSIGN_OR_RETURN(const Program snapshot,
                           services_.worktrees.Snapshot(record_.worktree(), scratch_));
    *launch.mutable_snapshot() = StepOf(snapshot.argv[0], snapshot);
    return absl::OkStatus();
  }

  keeper::v1::Step CommandStep(const std::string& path, std::vector<std::string> argv) const {
    Program program{std::move(argv), environment_, directory_};
    AddNodePreload(user_ ? scratch_ : services_.home.directory, program.environment);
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
  SessionRecord& record_;
  v1::Session& session_;
  const std::optional<keeper::v1::Gateway>& gateway_;
  const std::optional<Agent> agent_;
  const std::optional<UnixUser> user_;
  const std::string scratch_;
  ChatRecord chat_;
  std::string directory_;
  Environment environment_;
  Environment source_tokens_;
  std::optional<uint32_t> umask_;
  std::string style_text_;
  PathPlan path_;
};

}  // namespace

absl::StatusOr<LaunchPlan> PlanLaunch(Services& services, SessionRecord record,
                                      const v1::Environment& variables,
                                      const std::optional<keeper::v1::Gateway>& gateway) {
  return Planner(services, record, gateway).Plan(variables);
}

}  // namespace perch
