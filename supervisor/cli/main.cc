#include <fcntl.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <csignal>

#include "supervisor/api/serve.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/commands/manual.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/flags.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

// Here, so that no other part of the CLI links the daemon.
Command ServeCommand() {
  return {
      .name = "serve",
      .summary = "Run the daemon in the foreground; other commands start it when needed",
      .examples = {"PERCH_HOME=/srv/perch perch serve"},
      .run = [](Context& context) -> absl::StatusOr<ExitCode> {
        absl::Status served = Serve(context.home);
        if (served.ok()) return ExitCode::kOk;
        if (!absl::IsAlreadyExists(served)) return served;
        context.err.Note(served.message());
        return ExitCode::kAlreadyServing;
      },
  };
}

absl::StatusOr<ExitCode> Dispatch(const std::vector<std::string>& words,
                                  const Environment& environment, Console& out, Console& err) {
  bool json = false;
  FlagValue tenant;
  Command root = {
      .name = "perch",
      .summary = "Runs coding agents at most once, and keeps every byte that they write",
      .flags = {{"--json", "", "Print protobuf JSON, one object a line", &json},
                {"--tenant", "NAME", "Default: PERCH_TENANT, the token's, or else local", &tenant}},
      .examples = {"perch run --agent codex --key fix-42 \"Fix the failing test\"", "perch ls",
                   "perch run --help"},
      .subcommands = {RunCommand(),    ListCommand(),      ShowCommand(),    WaitCommand(),
                      LogsCommand(),   CancelCommand(),    PutCommand(),     CatCommand(),
                      GrepCommand(),   ProjectCommand(),   StatCommand(),    RefsCommand(),
                      KeepCommand(),   PurgeCommand(),     ChatCommand(),    StatusCommand(),
                      DoctorCommand(), BackupCommand(),    RestoreCommand(), PinCommand(),
                      CanaryCommand(), DashboardCommand(), StyleCommand(),   QueueCommand(),
                      TokenCommand(),  McpCommand(),       ServeCommand(),   ReloadCommand(),
                      StopCommand(),   NodeCommand(),      DrainCommand()},
  };
  root.subcommands.push_back(ManualCommand(&root));
  root.subcommands.push_back(CompleteCommand(&root));
  PERCH_ASSIGN_OR_RETURN(const CommandLine line, ParseCommandLine(root, words));
  if (line.command == nullptr) {
    PERCH_RETURN_IF_ERROR(out.Write(line.text));
    return ExitCode::kOk;
  }
  if (!tenant) tenant = ValueOf(environment, "PERCH_TENANT");
  PERCH_RETURN_IF_ERROR(CheckText("PERCH_TENANT", *tenant));
  PERCH_ASSIGN_OR_RETURN(const Home home, Home::Find(environment));
  Client client(home, Client::IfAbsent::kStart, RemoteDaemon::From(environment));
  client.OnClusterOutage([&err](const std::string& cause) { err.Note("trying again: " + cause); });
  Context context{home, client, out, err, line.operands, *tenant, json};
  return line.command->run(context);
}

void PrepareProcess() {
  // A socket or a lock file must not take the place of a standard stream that the caller closed.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  std::signal(SIGPIPE, SIG_IGN);
  // A caller that ignores it would leave us no exit status of a daemon that failed to start.
  std::signal(SIGCHLD, SIG_DFL);
  // gRPC's threads outlast main, and would be left with a library that has been torn down.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  using perch::ExitCode;
  perch::PrepareProcess();
  const perch::Environment environment = perch::CurrentEnvironment();
  perch::Console out(STDOUT_FILENO, environment);
  perch::Console err(STDERR_FILENO, environment);
  const absl::StatusOr<ExitCode> code =
      perch::Dispatch({argv + 1, argv + argc}, environment, out, err);
  if (code.ok()) return static_cast<int>(*code);
  err.Note(code.status().message());
  return static_cast<int>(absl::IsInvalidArgument(code.status()) ? ExitCode::kUsage
                                                                 : ExitCode::kError);
}
