// perch-fake-agent: a scriptable stand-in for Claude Code, Codex and OpenCode.

#include <unistd.h>

#include <cerrno>
#include <exception>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "tests/fakes/agent/invocation.h"
#include "tests/fakes/agent/player.h"
#include "tests/fakes/agent/process.h"
#include "tests/fakes/agent/script.h"
#include "tests/fakes/json.h"

namespace perch::fakes {
namespace {

constexpr const char* kHelp =
    R"(A scriptable stand-in for a coding agent. The prompt is read from stdin.

  perch-fake-agent -p [FLAGS]      as Claude Code
  perch-fake-agent exec [FLAGS]    as Codex
  perch-fake-agent run [FLAGS]     as OpenCode

The script is a JSON list of steps, such as [{"run": "ls"}, {"say": "Done."}].
It comes from the file named by PERCH_FAKE_SCRIPT, or else from the prompt. Any
other prompt gets a short, successful run. PERCH_FAKE_RECORD names a file that
receives one JSON line per launch.

Steps:
  {"say": "TEXT"}               A message; the last one is the final message
  {"run": "COMMAND"}            A tool call that runs a shell command
  {"write": {"path": "P", "content": "TEXT"}}
                                Write a file and report the change
  {"deny": "COMMAND"}           A shell call that is refused
  {"converse": true}            Send the prompt, or a given text, to the model
                                and run the tools that it calls
  {"usage": {"input_tokens": 1}}
                                Add usage; also cache_read_tokens,
                                cache_write_tokens and output_tokens
  {"fail": "auth"}              Or no_credentials, rate_limit or provider
  {"sleep": 0.5}                Wait that many seconds
  {"hang": true}                Wait for a signal
  {"crash": "SIGSEGV"}          Die by that signal
  {"exit": 3}                   Exit with that code and no final event
  {"finish": true}              Print the final event now
  {"flood": 5000000}            Print that many bytes of messages
  {"fork": {"mode": "setsid"}}  Leave a process behind; or plain or double
  {"raw": "LINE"}               Print the line as it is
  {"record": "P"}               Append the launch to a file, as a JSON line
)";

absl::StatusOr<std::vector<Step>> LoadSteps(const std::string& prompt) {
  if (const std::string path = Variable("PERCH_FAKE_SCRIPT"); !path.empty()) {
    const absl::StatusOr<Json> list = ReadJsonList(path);
    if (!list.ok()) return list.status();
    return ParseSteps(*list);
  }
  // perch tells Codex of a chat's new style in a block before the prompt.
  const std::string block_end = "</instructions_update>";
  const size_t end =
      prompt.starts_with("<instructions_update>") ? prompt.find(block_end) : std::string::npos;
  const size_t start = end == std::string::npos ? 0 : end + block_end.size();
  if (const Json list = ParseOrDiscard(prompt.substr(start)); list.is_array()) {
    return ParseSteps(list);
  }
  return std::vector<Step>{step::Say{"Done."}};
}

// What the three CLIs' status commands print when they are signed in. Empty for any other command.
std::string LoginStatus(const std::vector<std::string>& argv) {
  const std::string command = argv.size() == 3 ? argv[1] + " " + argv[2] : "";
  if (command == "auth status") return R"({"loggedIn":true,"authMethod":"api_key"})";
  if (command == "login status") return "Logged in using an API key";
  return command == "auth list" ? "Anthropic api\nOpenAI api" : "";
}

absl::Status Run(std::vector<std::string> argv) {
  if (const std::string status = LoginStatus(argv); !status.empty()) {
    std::cout << status << '\n';
    return absl::OkStatus();
  }
  if (argv.size() == 2 && argv[1] == "--version") {
    std::cout << "0.0.0 (perch-fake-agent)\n";
    return absl::OkStatus();
  }
  if (argv.size() == 2 && (argv[1] == "--help" || argv[1] == "-h")) {
    std::cout << kHelp;
    return absl::OkStatus();
  }
  const absl::StatusOr<Invocation> invocation = ParseInvocation(std::move(argv));
  if (!invocation.ok()) return invocation.status();
  const std::string& directory = invocation->directory;
  if (!directory.empty() && chdir(directory.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot enter " + directory);
  }

  std::ostringstream prompt;
  prompt << std::cin.rdbuf();
  const Launch launch{*invocation, std::filesystem::current_path(), prompt.str()};
  // Before the record, which a test may take as its cue to send a signal.
  DeferStopSignals();
  if (const std::string path = Variable("PERCH_FAKE_RECORD"); !path.empty()) {
    if (absl::Status status = RecordLaunch(launch, path); !status.ok()) {
      return status;
    }
  }
  const absl::StatusOr<std::vector<Step>> steps = LoadSteps(launch.prompt);
  if (!steps.ok()) return steps.status();
  return Play(launch, *steps);
}

}  // namespace
}  // namespace perch::fakes

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  try {
    const absl::Status status = perch::fakes::Run({argv, argv + argc});
    if (status.ok()) return 0;
    std::cerr << "perch-fake-agent: " << status.message() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "perch-fake-agent: " << error.what() << '\n';
  }
  return 2;
}
