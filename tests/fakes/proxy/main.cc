// perch-fake-proxy: a stand-in for Caveman's proxy and MCP server, and for Headroom.

#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/fakes/proxy/persona.h"
#include "tests/fakes/proxy/relay.h"

namespace perch::fakes {
namespace {

struct CommandLine {
  std::vector<std::string> argv;
  Switches switches;
  // "version", "serve", "proxy", or empty.
  std::string command;
  bool headroom_version = false;
  bool mcp = false;
  HeadroomFlags headroom;
};

// Returns an exit code if the program should end.
std::optional<int> Parse(CommandLine& line) {
  const std::map<std::string, Fault> known = FaultsByName();
  std::vector<std::string> faults;
  CLI::App app(
      "Stands in for a compression proxy. Without a subcommand it is caveman-mcp.\n"
      "The options come before the real program's arguments.",
      "perch-fake-proxy");
  app.require_subcommand(0, 1);
  app.add_option("--fault", faults, "A way to misbehave; may be repeated")
      ->allow_extra_args(false)
      ->check(CLI::IsMember(known));
  app.add_option("--at", line.switches.at, "The model request at which faults start; default 1")
      ->check(CLI::Range(1, INT32_MAX));
  app.add_option("--record", line.switches.record_path, "Append a JSON line per start and request");
  app.add_option("--chatgpt-url", line.switches.chatgpt_url, "The upstream of a ChatGPT login");
  app.add_flag("--mcp", line.mcp, "Answer `version` as caveman-mcp");
  app.add_flag("--version", line.headroom_version, "Print Headroom's version");
  app.add_subcommand("version", "Print Caveman's version")->add_flag("--json");
  app.add_subcommand("serve", "Serve as Caveman");
  CLI::App& proxy = *app.add_subcommand("proxy", "Serve as Headroom")->allow_extras();
  proxy.add_option("--port", line.headroom.port)->check(CLI::Range(1, UINT16_MAX));
  proxy.add_option("--mode", line.headroom.mode);
  proxy.add_option("--anthropic-api-url", line.headroom.anthropic_url)
      ->envname("ANTHROPIC_TARGET_API_URL");
  proxy.add_option("--openai-api-url", line.headroom.openai_url)->envname("OPENAI_TARGET_API_URL");
  proxy.add_flag("--no-optimize", line.headroom.no_optimize);
  proxy.add_flag("--no-cache", line.headroom.no_cache);
  proxy.add_flag("--no-rate-limit", line.headroom.no_rate_limit);
  proxy.add_flag("--disable-kompress", line.headroom.disable_kompress);
  try {
    // CLI11 takes the arguments last to first, without the program's name.
    app.parse(std::vector<std::string>(line.argv.rbegin(), line.argv.rend() - 1));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  for (const std::string& name : faults) line.switches.faults.insert(known.at(name));
  for (const CLI::App* command : app.get_subcommands()) line.command = command->get_name();
  return std::nullopt;
}

void RecordStart(const CommandLine& line, const char* role, const std::string& home = "",
                 const Json& config = nullptr) {
  struct stat status = {};
  const bool exists = stat(home.c_str(), &status) == 0;
  Record(line.switches,
         {{"event", "start"},
          {"role", role},
          {"pid", getpid()},
          {"argv", line.argv},
          {"cwd", std::filesystem::current_path().string()},
          {"home", home},
          {"home_mode", exists ? Json(absl::StrFormat("%04o", status.st_mode & ALLPERMS)) : Json()},
          {"environment", Environment()},
          {"config", config}});
}

std::string Version(const CommandLine& line) {
  if (line.headroom_version) return std::string("headroom, version ") + kHeadroomVersion;
  return Dump({{"version", "dev"},
               {"schema", line.mcp ? "caveman.mcp.version.v1" : "caveman.proxy.run.v1"},
               {"capabilities", Json::array({line.mcp ? "mcp_recovery" : "run_state"})}});
}

// Call before any other thread starts.
void ExitOnStopSignal(const Persona& persona) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, &persona] {
    int signal = 0;
    sigwait(&signals, &signal);
    persona.Stopping();
    _exit(0);
  }).detach();
}

// Returns only if it cannot serve.
absl::Status RunProxy(const CommandLine& line) {
  const Switches& switches = line.switches;
  const bool caveman = line.command == "serve";
  const absl::StatusOr<std::unique_ptr<Persona>> made =
      caveman ? NewCaveman(switches) : NewHeadroom(switches, line.headroom);
  if (!made.ok()) return made.status();
  const Persona& persona = **made;
  RecordStart(line, caveman ? "caveman" : "headroom", persona.Home(), persona.Config());
  if (switches.faults.contains(Fault::kExitAtStart))
    return absl::AbortedError("told to exit at start");
  while (switches.faults.contains(Fault::kSlowStart)) pause();

  Relay relay(switches, persona);
  return Serve(
      persona.Port(),
      [&persona](uint16_t /*port*/) {
        ExitOnStopSignal(persona);
        persona.Listening();
      },
      [&relay](const HttpRequest& request) { return relay.Handle(request); });
}

int Run(CommandLine line) {
  if (const std::optional<int> code = Parse(line)) return *code;
  if (line.headroom_version || line.command == "version") {
    RecordStart(line, "version");
    std::cout << Version(line) << '\n';
    return 0;
  }
  if (line.command.empty()) {
    RecordStart(line, "caveman-mcp", CavemanHome());
    ServeCavemanMcp();
    return 0;
  }
  const absl::Status status = RunProxy(line);
  std::cerr << "perch-fake-proxy: " << status.message() << '\n';
  return 1;
}

}  // namespace

void Record(const Switches& switches, const Json& entry) {
  if (switches.record_path.empty()) return;
  const absl::Status status = AppendJsonLine(switches.record_path, entry);
  if (status.ok()) return;
  // A test that counts launches must not pass on an incomplete record.
  std::cerr << "perch-fake-proxy: " << status.message() << '\n';
  _exit(2);
}

}  // namespace perch::fakes

int main(int argc, char** argv) { return perch::fakes::Run({.argv = {argv, argv + argc}}); }
