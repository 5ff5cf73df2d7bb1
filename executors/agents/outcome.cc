#include "executors/agents/outcome.h"

#include <sys/wait.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr size_t kMaxQuoteBytes = 600;

// The fault in the agent's words, and what to do about it.
Outcome FromFault(const v1::AgentError& fault, const Transcript& transcript) {
  Outcome outcome{fault.reason(), OneLine(fault.message(), kMaxQuoteBytes)};
  if (outcome.reason == v1::EXIT_REASON_NO_AUTHENTICATION && transcript.agent.has_value()) {
    absl::StrAppend(&outcome.detail, " (", HowToAuthenticate(*transcript.agent), ")");
  } else if (outcome.reason == v1::EXIT_REASON_RATE_LIMITED) {
    absl::StrAppend(&outcome.detail, " (try again later, or check the account's quota)");
  }
  return outcome;
}

Outcome WithLastFault(Outcome outcome, const Transcript* transcript) {
  if (transcript != nullptr && transcript->last_fault.has_value()) {
    absl::StrAppend(&outcome.detail, "; the last fault was: ",
                    FromFault(*transcript->last_fault, *transcript).detail);
  }
  return outcome;
}

Outcome FromSpawnError(const keeper::v1::StepExit& exit) {
  const int error_number = exit.spawn_errno();
  const std::string cause = std::generic_category().message(error_number);
  if (exit.switch_failed()) {
    return {v1::EXIT_REASON_LAUNCH_FAILED,
            absl::StrCat("the process could not become its tenant's user: ", cause)};
  }
  if (error_number == ENOENT || error_number == EACCES || error_number == ENOEXEC) {
    return {v1::EXIT_REASON_EXECUTOR_MISSING,
            absl::StrCat("the program cannot be executed: ", cause,
                         " (check that it is installed, and the interpreter on its #! line too)")};
  }
  return {v1::EXIT_REASON_LAUNCH_FAILED, absl::StrCat("the process could not be started: ", cause)};
}

Outcome FromStop(v1::ExitReason reason, const Transcript* transcript) {
  switch (reason) {
    case v1::EXIT_REASON_CANCELLED:
      return {reason, "cancelled on request"};
    case v1::EXIT_REASON_TIMEOUT:
      return WithLastFault({reason, "stopped at its timeout"}, transcript);
    case v1::EXIT_REASON_STALLED:
      return WithLastFault({reason, "stopped after being silent for its stall timeout"},
                           transcript);
    case v1::EXIT_REASON_MEMORY_LIMIT:
      return {reason, "stopped for using more memory than its limit"};
    case v1::EXIT_REASON_PROCESS_LIMIT:
      return {reason, "stopped for running more processes and threads than its limit"};
    case v1::EXIT_REASON_OUTPUT_LIMIT:
      return {reason, "stopped for writing more output than its limit"};
    case v1::EXIT_REASON_GATEWAY_DIED:
      return {reason, "stopped because its perch-gateway was killed or crashed"};
    case v1::EXIT_REASON_INCOMPLETE_STREAM:
      return {reason, "stopped because the provider's replies kept ending early"};
    default:
      break;
  }
  if (transcript != nullptr && transcript->last_fault.has_value() &&
      transcript->last_fault->reason() == reason) {
    return FromFault(*transcript->last_fault, *transcript);
  }
  return WithLastFault({reason, reason == v1::EXIT_REASON_NO_AUTHENTICATION
                                    ? "stopped because the provider kept rejecting its credentials"
                                    : "stopped by perch"},
                       transcript);
}

Outcome FromSignal(int signal) {
  const char* name = sigabbrev_np(signal);
  return {v1::EXIT_REASON_SIGNAL, name != nullptr ? absl::StrCat("killed by SIG", name)
                                                  : absl::StrCat("killed by signal ", signal)};
}

Outcome FromExitCode(int code) {
  if (code == 0) return {v1::EXIT_REASON_COMPLETED, ""};
  return {v1::EXIT_REASON_NON_ZERO_EXIT, absl::StrCat("exited with code ", code)};
}

Outcome FromOpenTurn(int exit_code, const Transcript& transcript) {
  if (exit_code == 0) {
    std::string detail = "the agent exited before it finished its turn";
    if (!transcript.denied_tools.empty()) {
      absl::StrAppend(&detail, "; it was refused ",
                      OneLine(absl::StrJoin(transcript.denied_tools, ", "), kMaxQuoteBytes));
    }
    return WithLastFault({v1::EXIT_REASON_INCOMPLETE_STREAM, detail}, &transcript);
  }
  // The agent gave up on the provider. A mere warning of its own explains no exit.
  if (transcript.failure.has_value() &&
      transcript.failure->reason() != v1::EXIT_REASON_AGENT_ERROR) {
    return FromFault(*transcript.failure, transcript);
  }
  Outcome outcome = FromExitCode(exit_code);
  absl::StrAppend(&outcome.detail, " before it finished its turn; its stderr may say why");
  return WithLastFault(outcome, &transcript);
}

Outcome FromStream(int exit_code, const Transcript& transcript) {
  if (transcript.turn == ParsedLine::Turn::kCompleted) return FromExitCode(exit_code);
  if (transcript.turn == ParsedLine::Turn::kFailed && transcript.failure.has_value()) {
    return FromFault(*transcript.failure, transcript);
  }
  return FromOpenTurn(exit_code, transcript);
}

}  // namespace

absl::string_view HowToAuthenticate(Agent agent) {
  switch (agent) {
    case Agent::kClaude:
      return "set a valid ANTHROPIC_API_KEY, or run `claude auth login`";
    case Agent::kCodex:
      return "set a valid CODEX_API_KEY, or run `codex login`";
    case Agent::kOpenCode:
      break;
  }
  return "set a valid key for the model's provider, or run `opencode auth login`";
}

Outcome JudgeExecutor(const keeper::v1::StepExit& exit, const Transcript* transcript) {
  if (exit.stop_reason() != v1::EXIT_REASON_UNSPECIFIED) {
    return FromStop(exit.stop_reason(), transcript);
  }
  if (exit.result_case() == keeper::v1::StepExit::kSpawnErrno) {
    return FromSpawnError(exit);
  }
  if (exit.lingered() && transcript != nullptr) return FromStream(0, *transcript);
  if (exit.result_case() != keeper::v1::StepExit::kWaitStatus) {
    return {v1::EXIT_REASON_KEEPER_LOST, "the keeper did not record how the process ended"};
  }
  const int status = exit.wait_status();
  if (WIFSIGNALED(status)) return FromSignal(WTERMSIG(status));
  const int code = WEXITSTATUS(status);
  return transcript != nullptr ? FromStream(code, *transcript) : FromExitCode(code);
}

v1::SessionState StateFor(v1::ExitReason reason) {
  switch (reason) {
    case v1::EXIT_REASON_COMPLETED:
    case v1::EXIT_REASON_STYLE_SET:
      return v1::SESSION_STATE_SUCCEEDED;
    case v1::EXIT_REASON_CANCELLED:
      return v1::SESSION_STATE_CANCELLED;
    case v1::EXIT_REASON_KEEPER_LOST:
      return v1::SESSION_STATE_LOST;
    case v1::EXIT_REASON_NO_AUTHENTICATION:
    case v1::EXIT_REASON_EXECUTOR_MISSING:
    case v1::EXIT_REASON_LAUNCH_FAILED:
    case v1::EXIT_REASON_ENVIRONMENT_LOST:
    case v1::EXIT_REASON_BUDGET_EXHAUSTED:
    case v1::EXIT_REASON_PATH_UNAVAILABLE:
    case v1::EXIT_REASON_SOURCE_UNAVAILABLE:
      return v1::SESSION_STATE_BLOCKED;
    default:
      return v1::SESSION_STATE_FAILED;
  }
}

}  // namespace perch
