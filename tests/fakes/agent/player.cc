#include "tests/fakes/agent/player.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <memory>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/fakes/agent/conversation.h"
#include "tests/fakes/agent/process.h"
#include "tests/fakes/agent/stream.h"

namespace perch::fakes {
namespace {

// Publishes by rename, so that a test that sees the file sees all of it.
absl::Status Publish(const std::filesystem::path& path, const std::string& content) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  const std::string draft = absl::StrCat(path.string(), ".", getpid());
  std::ofstream file(draft, std::ios::binary);
  if (!(file << content).flush()) {
    return absl::ErrnoToStatus(errno, "cannot write " + path.string());
  }
  if (const auto old = std::filesystem::status(path, error); !error) {
    std::filesystem::permissions(draft, old.permissions(), error);
  }
  std::filesystem::rename(draft, path, error);
  if (!error) return absl::OkStatus();
  unlink(draft.c_str());
  return absl::ErrnoToStatus(error.value(), "cannot write " + path.string());
}

std::unique_ptr<Stream> NewStream(const Launch& launch, const Conversation& conversation) {
  switch (launch.invocation.cli) {
    case Cli::kCodex:
      return NewCodexStream(conversation);
    case Cli::kOpenCode:
      return NewOpenCodeStream(conversation);
    case Cli::kClaude:
      break;
  }
  return NewClaudeStream(conversation, launch.invocation.model, launch.directory);
}

// Whether a real agent would have had an answer from its model by this step.
bool NeedsModel(const Step& step) {
  return std::holds_alternative<step::Say>(step) || std::holds_alternative<step::Run>(step) ||
         std::holds_alternative<step::Write>(step) || std::holds_alternative<step::Deny>(step) ||
         std::holds_alternative<step::Flood>(step) || std::holds_alternative<step::Finish>(step);
}

// Adds the final event and the default usage to a script that has none.
std::vector<Step> WithDefaults(std::vector<Step> steps) {
  const auto has = [&steps]<typename Kind>(const Kind&) {
    return std::ranges::any_of(steps,
                               [](const Step& step) { return std::holds_alternative<Kind>(step); });
  };
  if (!has(step::Finish{})) steps.emplace_back(step::Finish{});
  if (!has(Usage{}) && !has(step::Converse{})) {
    steps.insert(std::ranges::find_if(steps, NeedsModel), kDefaultUsage);
  }
  return steps;
}

Failure FailureOf(const absl::Status& status) {
  if (absl::IsUnauthenticated(status)) return Failure::kAuth;
  if (absl::IsFailedPrecondition(status)) return Failure::kNoCredentials;
  return absl::IsResourceExhausted(status) ? Failure::kRateLimit : Failure::kProvider;
}

class Player {
 public:
  explicit Player(const Launch& launch)
      : launch_(launch),
        conversation_(launch.invocation),
        stream_(NewStream(launch, conversation_)) {
    stream_->Start();
  }

  absl::Status operator()(const step::Say& say) {
    stream_->Say(say.text);
    return absl::OkStatus();
  }

  absl::Status operator()(const step::Run& run) { return RunCommand(run.command).status(); }

  absl::Status operator()(const step::Converse& converse) {
    if (!dialogue_) {
      absl::StatusOr<Endpoint> endpoint = FindEndpoint(launch_.invocation);
      if (!endpoint.ok()) return endpoint.status();
      dialogue_.emplace(launch_.invocation.cli, *std::move(endpoint));
    }
    dialogue_->AddUserText(converse.text.value_or(launch_.prompt));
    while (true) {
      const Answer answer = AskOrFail();
      if (absl::Status status = conversation_.Spend(answer.usage); !status.ok()) return status;
      if (answer.text) stream_->Say(*answer.text);
      if (answer.calls.empty()) return absl::OkStatus();
      for (const ToolCall& call : answer.calls) {
        if (absl::Status status = Perform(call); !status.ok()) return status;
      }
    }
  }

  absl::Status operator()(const step::Write& write) {
    const std::string path = Absolute(write.path);
    const bool existed = access(path.c_str(), F_OK) == 0;
    absl::Status status = Publish(path, write.content);
    if (status.ok()) stream_->FileWritten({path, write.content}, existed);
    return status;
  }

  absl::Status operator()(const step::Deny& deny) {
    stream_->CommandDenied(deny.command);
    return absl::OkStatus();
  }

  absl::Status operator()(const Usage& usage) { return conversation_.Spend(usage); }

  absl::Status operator()(const step::Fail& fail) {
    stream_->Retrying(fail.failure);
    if (fail.hang) Stop(WaitForStopSignal());
    stream_->Fail(fail.failure);
    _exit(1);
  }

  absl::Status operator()(const step::Sleep& sleep) {
    Sleep(sleep.seconds);
    return absl::OkStatus();
  }

  absl::Status operator()(const step::Hang& hang) {
    if (hang.ignore_signals) HangIgnoringSignals();
    Stop(WaitForStopSignal());
  }

  absl::Status operator()(const step::Crash& crash) { DieBySignal(crash.signal); }

  absl::Status operator()(const step::Exit& exit) { _exit(exit.code); }

  absl::Status operator()(const step::Finish& /*finish*/) {
    stream_->Finish();
    return absl::OkStatus();
  }

  absl::Status operator()(const step::Flood& flood) {
    constexpr uint64_t kMessageBytes = 1024;
    for (uint64_t left = flood.bytes; left > 0;) {
      const uint64_t size = flood.one_line ? left : std::min(left, kMessageBytes);
      stream_->Say(std::string(size, 'x'));
      left -= size;
      if (left > 0) Sleep(0);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const step::Fork& fork) {
    const absl::StatusOr<pid_t> pid = StartStraggler(fork.straggler);
    if (!pid.ok() || fork.pid_file.empty()) return pid.status();
    return Publish(Absolute(fork.pid_file), absl::StrCat(*pid, "\n"));
  }

  absl::Status operator()(const step::Raw& raw) {
    WriteOrExit(raw.fd, raw.bytes);
    return absl::OkStatus();
  }

  absl::Status operator()(const step::Record& record) { return RecordLaunch(launch_, record.path); }

 private:
  std::string Absolute(const std::string& path) const {
    return (std::filesystem::path(launch_.directory) / path).lexically_normal();
  }

  absl::StatusOr<ShellResult> RunCommand(const std::string& command) {
    stream_->CommandStarted(command);
    absl::StatusOr<ShellResult> result = RunShell(command);
    if (!result.ok()) return result;
    if (result->stop_signal != 0) Stop(result->stop_signal, result->pid);
    stream_->CommandEnded(command, *result);
    return result;
  }

  // Lets a stop signal end the run while `work` blocks.
  template <typename Work>
  std::invoke_result_t<Work> Interruptibly(const Work& work) {
    auto result = std::async(std::launch::async, work);
    do {
      Sleep(0);
    } while (result.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready);
    return result.get();
  }

  Answer AskOrFail() {
    absl::StatusOr<Answer> answer = Interruptibly([this] { return dialogue_->Ask(); });
    if (answer.ok()) return *std::move(answer);
    std::cerr << "perch-fake-agent: " << answer.status().message() << '\n';
    stream_->Fail(FailureOf(answer.status()));
    _exit(1);
  }

  absl::Status Perform(const ToolCall& call) {
    stream_->NameNextCall(call.id);
    const std::optional<std::string> command = dialogue_->ShellCommand(call);
    if (!command) {
      stream_->ToolCalled(call, Interruptibly([&] { return dialogue_->CallTool(call); }));
      return absl::OkStatus();
    }
    const absl::StatusOr<ShellResult> result = RunCommand(*command);
    if (result.ok()) dialogue_->AddShellResult(call, *result);
    return result.status();
  }

  void Sleep(double seconds) {
    if (const int signal = WaitForStopSignal(seconds); signal != 0) Stop(signal);
  }

  [[noreturn]] void Stop(int signal, pid_t tool = 0) {
    const StopBehaviour behaviour = stream_->Stop(signal);
    if (tool != 0 && behaviour.kills_tool) {
      // The first call covers a child that has not yet made its own group.
      kill(tool, SIGKILL);
      kill(-tool, SIGKILL);
    }
    if (behaviour.dies_by_signal) DieBySignal(signal);
    _exit(behaviour.exit_code);
  }

  const Launch& launch_;
  Conversation conversation_;
  std::unique_ptr<Stream> stream_;
  std::optional<Dialogue> dialogue_;
};

}  // namespace

absl::Status RecordLaunch(const Launch& launch, const std::string& path) {
  return AppendJsonLine(path, {{"pid", getpid()},
                               {"argv", launch.invocation.argv},
                               {"cwd", launch.directory},
                               {"environment", Environment()},
                               {"prompt", launch.prompt}});
}

absl::Status Play(const Launch& launch, const std::vector<Step>& steps) {
  Player player(launch);
  for (const Step& step : WithDefaults(steps)) {
    if (absl::Status status = std::visit(player, step); !status.ok()) {
      return status;
    }
  }
  return absl::OkStatus();
}

}  // namespace perch::fakes
