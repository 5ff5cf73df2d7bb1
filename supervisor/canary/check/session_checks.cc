// The checks of a session's life: how it starts, how it ends, and that it runs once.

#include <sys/stat.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/ids.h"
#include "base/sha256.h"
#include "routing/wire/json.h"
#include "supervisor/canary/check/checks.h"
#include "supervisor/canary/check/scratch.h"

namespace perch {
namespace {

// Steps that make the file "started", and then wait for the file "go".
std::string GatedSteps() {
  return absl::Substitute(R"([{"run": $0}, {"say": "Done."}])",
                          JsonQuote("touch started; " + AwaitFileCommand("go")));
}

absl::Status RequireLaunches(const Rig& rig, size_t count) {
  const size_t found = rig.AgentLaunches();
  return Require(found == count,
                 absl::StrCat("there were ", found, " launches of an agent, and not ", count));
}

absl::Status RequireNoProxy(const Rig& rig) {
  return Require(ProcessesUnder(rig.home().leases()).empty(), "a proxy outlived its session");
}

absl::Status RequireFinishedWork(Rig& rig, const v1::Session& session) {
  PERCH_RETURN_IF_ERROR(RequireEnd(session));
  PERCH_RETURN_IF_ERROR(RequirePath(session, rig.path()));
  PERCH_ASSIGN_OR_RETURN(const std::string stream, rig.Read(session.stdout()));
  PERCH_RETURN_IF_ERROR(RequireRef("stdout", session.stdout(), stream));
  PERCH_RETURN_IF_ERROR(RequireRef("the final message", session.final_message(), "Done."));
  PERCH_RETURN_IF_ERROR(Require(PathExists(rig.InWorkspace(session.id())),
                                "the command that the model asked for did not run"));
  PERCH_RETURN_IF_ERROR(Require(
      session.usage().basis() == v1::USAGE_BASIS_REPORTED && session.usage().output_tokens() > 0,
      "the session has no reported usage"));
  if (rig.path() == v1::PATH_DIRECT) return absl::OkStatus();
  const v1::Traffic& traffic = session.traffic();
  PERCH_RETURN_IF_ERROR(Require(traffic.requests() == 2 && traffic.bypassed_requests() == 0,
                                "its two requests did not both go through the proxy"));
  return Require(traffic.proxy_sha256() == rig.paths().Of(rig.path()).program.sha256,
                 "the session does not name the proxy's pinned digest");
}

absl::Status RequireFailureIsKept(Rig& rig) {
  PERCH_ASSIGN_OR_RETURN(const v1::Session session,
                         rig.Run(rig.ShellSpec("printf out; printf err >&2; exit 3")));
  PERCH_RETURN_IF_ERROR(
      RequireEnd(session, v1::SESSION_STATE_FAILED, v1::EXIT_REASON_NON_ZERO_EXIT));
  PERCH_RETURN_IF_ERROR(Require(session.exit_code() == 3, "its exit code was lost"));
  PERCH_RETURN_IF_ERROR(RequireRef("stdout", session.stdout(), "out"));
  return RequireRef("stderr", session.stderr(), "err");
}

// With `pin`, the proxy cannot be used for `reason`.
absl::Status RequireFallback(Rig& rig, const Pin& pin, v1::PathReason reason) {
  PERCH_RETURN_IF_ERROR(rig.Repin(pin));
  const size_t launches = rig.AgentLaunches();
  v1::SessionSpec spec = rig.AgentSpec(R"([{"converse": "Go on."}])");
  PERCH_ASSIGN_OR_RETURN(const v1::Session refused, rig.Run(spec));
  PERCH_RETURN_IF_ERROR(
      RequireEnd(refused, v1::SESSION_STATE_BLOCKED, v1::EXIT_REASON_PATH_UNAVAILABLE));
  spec.set_forbid_fallback(false);
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Run(spec));
  PERCH_RETURN_IF_ERROR(RequireEnd(session));
  PERCH_RETURN_IF_ERROR(RequirePath(session, v1::PATH_DIRECT, reason));
  PERCH_RETURN_IF_ERROR(
      Require(session.assigned_path() == rig.path(), "the session lost its assigned path"));
  return RequireLaunches(rig, launches + 1);
}

absl::Status RequireNoFallbackAfterLaunch(Rig& rig) {
  v1::SessionSpec spec = rig.AgentSpec(GatedSteps());
  spec.set_forbid_fallback(false);
  PERCH_ASSIGN_OR_RETURN(const std::string id, rig.Launch(spec));
  PERCH_RETURN_IF_ERROR(rig.AwaitFile(id, "started"));
  PERCH_ASSIGN_OR_RETURN(const v1::Session running, rig.Get(id));
  PERCH_RETURN_IF_ERROR(RequirePath(running, rig.path()));
  KillProcessesUnder(rig.home().leases());
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Wait(id));
  PERCH_RETURN_IF_ERROR(
      RequireEnd(session, v1::SESSION_STATE_FAILED, v1::EXIT_REASON_PROXY_EXITED_IDLE));
  PERCH_RETURN_IF_ERROR(RequirePath(session, rig.path()));
  return RequireLaunches(rig, 1);
}

}  // namespace

absl::Status CheckLifecycle(CheckRun& run) {
  Rig& rig = run.rig;
  PERCH_RETURN_IF_ERROR(rig.Start(R"([{"shell": "touch $PERCH_SESSION_ID"}, {"text": "Done."}])"));
  for (const std::string& agent : AgentNames()) {
    PERCH_ASSIGN_OR_RETURN(const v1::Session session,
                           rig.Run(rig.AgentSpec(R"([{"converse": "Make a file."}])", agent)));
    PERCH_RETURN_IF_ERROR(WithContext(agent, RequireFinishedWork(rig, session)));
  }
  PERCH_RETURN_IF_ERROR(WithContext("a failing command", RequireFailureIsKept(rig)));
  PERCH_RETURN_IF_ERROR(RequireNoProxy(rig));
  return run.Pass("each agent finished a task, and a failure kept its code and output");
}

absl::Status CheckCancellation(CheckRun& run) {
  Rig& rig = run.rig;
  PERCH_RETURN_IF_ERROR(rig.Start());
  PERCH_ASSIGN_OR_RETURN(const std::string id, rig.Launch(rig.AgentSpec(R"([
      {"say": "Half done."},
      {"fork": {"mode": "double", "ignore_signals": true, "pid_file": "straggler"}},
      {"hang": true}])")));
  PERCH_RETURN_IF_ERROR(rig.AwaitFile(id, "straggler"));
  PERCH_ASSIGN_OR_RETURN(const std::string pid_text, ReadFile(rig.InWorkspace("straggler"), 100));
  pid_t pid = 0;
  const std::optional<ProcessInfo> straggler =
      absl::SimpleAtoi(pid_text, &pid) ? ReadProcess(pid) : std::nullopt;
  PERCH_RETURN_IF_ERROR(Require(straggler.has_value(), "the agent's child did not start"));

  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.CancelAndWait(id));
  PERCH_RETURN_IF_ERROR(
      RequireEnd(session, v1::SESSION_STATE_CANCELLED, v1::EXIT_REASON_CANCELLED));
  PERCH_RETURN_IF_ERROR(RequirePath(session, rig.path()));
  PERCH_ASSIGN_OR_RETURN(const std::string stream, rig.Read(session.stdout()));
  PERCH_RETURN_IF_ERROR(RequireRef("stdout", session.stdout(), stream));
  PERCH_RETURN_IF_ERROR(
      Require(absl::StrContains(stream, "Half done."), "output from before the cancel was lost"));
  const std::optional<ProcessInfo> after = ReadProcess(pid);
  PERCH_RETURN_IF_ERROR(
      Require(!after || after->zombie || after->start_ticks != straggler->start_ticks,
              "the agent's child outlived the cancelled session"));
  PERCH_RETURN_IF_ERROR(RequireNoProxy(rig));
  return run.Pass("it kept its output, and left no process");
}

absl::Status CheckFallback(CheckRun& run) {
  Rig& rig = run.rig;
  if (rig.path() == v1::PATH_DIRECT) return run.Skip("Direct has no proxy to fall back from");
  PERCH_RETURN_IF_ERROR(rig.Start());
  const Pin pin = rig.paths().Of(rig.path()).program;
  PERCH_RETURN_IF_ERROR(WithContext("a proxy that dies", RequireNoFallbackAfterLaunch(rig)));

  const std::string starts = rig.FakeProxyRecord();
  const Pin wrong{pin.binary, std::string(pin.sha256.size(), '0')};
  PERCH_RETURN_IF_ERROR(
      WithContext("a wrong digest", RequireFallback(rig, wrong, v1::PATH_REASON_DIGEST_MISMATCH)));
  PERCH_RETURN_IF_ERROR(
      Require(rig.FakeProxyRecord() == starts, "a proxy ran although its digest was wrong"));

  constexpr char kExits[] = "#!/bin/sh\nexit 1\n";
  const Pin broken{JoinPath(rig.directory(), "broken-proxy"), Sha256Hex(kExits)};
  PERCH_RETURN_IF_ERROR(WriteFile(broken.binary, kExits));
  if (chmod(broken.binary.c_str(), S_IRWXU) != 0) return ErrnoError(broken.binary);
  PERCH_RETURN_IF_ERROR(
      WithContext("a proxy that does not start",
                  RequireFallback(rig, broken, v1::PATH_REASON_PROXY_START_FAILED)));
  return run.Pass("it gave way to Direct before the launch, and not after");
}

absl::Status CheckNoDuplicate(CheckRun& run) {
  Rig& rig = run.rig;
  PERCH_RETURN_IF_ERROR(rig.Start());
  const std::string key = RandomId();
  const v1::SessionSpec spec = rig.AgentSpec(GatedSteps());
  PERCH_ASSIGN_OR_RETURN(const v1::StartSessionResponse first, rig.Submit(spec, key));
  const std::string& id = first.session().id();
  const auto repeat = [&](absl::string_view when) -> absl::Status {
    PERCH_ASSIGN_OR_RETURN(const v1::StartSessionResponse again, rig.Submit(spec, key));
    return Require(!again.created() && again.session().id() == id,
                   absl::StrCat("the key made a new session ", when));
  };

  PERCH_RETURN_IF_ERROR(rig.AwaitFile(id, "started"));
  PERCH_RETURN_IF_ERROR(repeat("while the first ran"));
  PERCH_RETURN_IF_ERROR(Require(!rig.Submit(rig.AgentSpec("Another task."), key).ok(),
                                "the key was accepted with another request"));
  PERCH_RETURN_IF_ERROR(rig.KillDaemonAndStartAnother());
  PERCH_RETURN_IF_ERROR(repeat("after the daemon was killed"));
  PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace("go"), ""));
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Wait(id));
  PERCH_RETURN_IF_ERROR(RequireEnd(session));
  PERCH_RETURN_IF_ERROR(RequirePath(session, rig.path()));
  PERCH_RETURN_IF_ERROR(rig.KillDaemonAndStartAnother());
  PERCH_RETURN_IF_ERROR(repeat("after the first had ended"));
  PERCH_RETURN_IF_ERROR(RequireLaunches(rig, 1));
  return run.Pass("four requests and two killed daemons gave one launch");
}

}  // namespace perch
