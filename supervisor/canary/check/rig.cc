#include "supervisor/canary/check/rig.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/sha256.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "routing/wire/json.h"
#include "supervisor/canary/check/scratch.h"
#include "supervisor/client/daemon_process.h"
#include "supervisor/sessions/lifecycle.h"

namespace perch {
namespace {

constexpr size_t kMaxRecordBytes = size_t{1} << 30;
constexpr absl::Duration kWaitSlice = absl::Milliseconds(100);
// For a whole check. It also ends the sessions of one that is killed.
constexpr absl::Duration kCheckTimeout = absl::Minutes(30);

std::string ShellWord(absl::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

// JSON's strings are TOML's too.
std::string PinLines(absl::string_view prefix, const Pin& pin) {
  if (pin.binary.empty() || pin.sha256.empty()) return "";
  return absl::Substitute("$0binary = $1\n$0sha256 = \"$2\"\n", prefix, JsonQuote(pin.binary),
                          pin.sha256);
}

std::string ProxyLines(const ProxyConfig& proxy) {
  return absl::Substitute(
      "$0expose_retrieval = $1\nstart_timeout = \"$2ms\"\nhang_timeout = \"$3ms\"\n",
      PinLines("", proxy.program), proxy.expose_retrieval,
      absl::ToInt64Milliseconds(proxy.start_timeout),
      absl::ToInt64Milliseconds(proxy.hang_timeout));
}

std::string DescribeOutcome(v1::SessionState state, v1::ExitReason reason) {
  return absl::StrCat(NameInWords(v1::SessionState_Name(state), "SESSION_STATE_"), " (",
                      NameInWords(v1::ExitReason_Name(reason), "EXIT_REASON_"), ")");
}

std::string DescribePath(v1::Path path, v1::PathReason reason) {
  return absl::StrCat(NameInWords(v1::Path_Name(path), "PATH_"), " (",
                      NameInWords(v1::PathReason_Name(reason), "PATH_REASON_"), ")");
}

void CancelWhenOverdue(Client& client, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const absl::Time deadline = SteadyNow() + kCheckTimeout;
  while (DeferredSignals::Check().ok() && SteadyNow() < deadline) {
    sleeper.wait_for(lock, stop, absl::ToChronoMilliseconds(kWaitSlice), [] { return false; });
    if (stop.stop_requested()) return;
  }
  client.Cancel();
}

}  // namespace

Rig::Rig(const RigSetting& setting, std::string directory)
    : setting_(setting),
      directory_(std::move(directory)),
      home_{JoinPath(directory_, "home"), JoinPath(directory_, "home/config.toml")},
      paths_(setting.pinned.value_or(PathsConfig())),
      client_(home_, Client::IfAbsent::kFail),
      watchdog_([this](const std::stop_token& stop) { CancelWhenOverdue(client_, stop); }) {
  paths_.exact_tools.emplace_back(kExactToolName);
}

Rig::~Rig() {
  KillDaemon();
  KillProcessesUnder(directory_);
}

absl::Status Rig::Start(absl::string_view replies, absl::string_view more_config) {
  more_config_ = std::string(more_config);
  for (const char* name : {"home", "tmp", "user", "work"}) {
    PERCH_RETURN_IF_ERROR(MakeDirectory(JoinPath(directory_, name)));
  }
  if (!is_pinned()) {
    PERCH_RETURN_IF_ERROR(InstallFakeProxy());
  } else if (symlink(setting_.pin_cache.c_str(), home_.pin_cache().c_str()) != 0) {
    return ErrnoError(home_.pin_cache());
  }
  PERCH_RETURN_IF_ERROR(
      provider_.Start({{ProgramPath("perch-fake-provider")}, Variables(), directory_}, replies));
  PERCH_RETURN_IF_ERROR(WriteConfig());
  PERCH_RETURN_IF_ERROR(StartDaemon());
  started_ = true;
  return absl::OkStatus();
}

absl::Status Rig::InstallFakeProxy() {
  const std::string script =
      absl::StrCat("#!/bin/sh\nexec ", ShellWord(ProgramPath("perch-fake-proxy")), " --record ",
                   ShellWord(JoinPath(directory_, "proxy.jsonl")), " \"$@\"\n");
  const Pin pin{JoinPath(directory_, "proxy"), Sha256Hex(script)};
  PERCH_RETURN_IF_ERROR(WriteFile(pin.binary, script));
  if (chmod(pin.binary.c_str(), S_IRWXU) != 0) return ErrnoError(pin.binary);
  paths_.caveman_mcp = paths_.caveman.program = paths_.headroom.program = pin;
  paths_.caveman.expose_retrieval = paths_.headroom.expose_retrieval = true;
  return absl::OkStatus();
}

absl::Status Rig::WriteConfig() const {
  // A cgroup would outlive a keeper that is killed.
  std::string config =
      "[limits]\ncgroup = \"off\"\nstop_grace = \"200ms\"\n[queue]\nbackoff = 0\n"
      "[http]\nlisten = \"127.0.0.1:0\"\n";
  for (const std::string& agent : AgentNames()) {
    absl::SubstituteAndAppend(&config, "[agents.$0]\nbinary = $1\n", agent,
                              JsonQuote(ProgramPath("perch-fake-agent")));
  }
  absl::SubstituteAndAppend(&config, "[providers]\nanthropic.url = $0\nopenai.url = $0\n",
                            JsonQuote(provider_.url()));
  const auto quote = [](std::string* out, const std::string& text) { *out += JsonQuote(text); };
  absl::StrAppend(&config, "[paths]\nexact_tools = [",
                  absl::StrJoin(paths_.exact_tools, ", ", quote), "]\n");
  if (path() == v1::PATH_HEADROOM) {
    absl::StrAppend(&config, "[paths.headroom]\nmode = ", JsonQuote(paths_.headroom_mode), "\n",
                    ProxyLines(paths_.headroom));
  } else if (path() == v1::PATH_CAVEMAN) {
    absl::StrAppend(&config, "[paths.caveman]\n", ProxyLines(paths_.caveman),
                    PinLines("mcp_", paths_.caveman_mcp));
  }
  return WriteFile(home_.config_file, config + more_config_);
}

absl::Status Rig::Repin(const Pin& pin) {
  (path() == v1::PATH_CAVEMAN ? paths_.caveman : paths_.headroom).program = pin;
  return WriteConfig();
}

Environment Rig::Variables() const {
  const Environment own = CurrentEnvironment();
  const std::string own_path = ValueOf(own, "PATH");
  Environment variables = {
      {"HOME", JoinPath(directory_, "user")},
      {"LANG", "C.UTF-8"},
      {"PATH", absl::StrCat("/usr/bin:/bin", own_path.empty() ? "" : ":", ToValidUtf8(own_path))},
      {"PERCH_HOME", home_.directory},
      {"TMPDIR", JoinPath(directory_, "tmp")}};
  for (const char* name :
       {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    if (own.contains(name)) variables[name] = ToValidUtf8(own.at(name));
  }
  return variables;
}

absl::Status Rig::StartDaemon() {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd log,
                         OpenFile(home_.log_file(), O_WRONLY | O_CREAT | O_APPEND));
  PERCH_ASSIGN_OR_RETURN(daemon_,
                         Spawn({{setting_.perch, "serve"}, Variables()}, {-1, -1, log.get()}));
  return AwaitCondition("the daemon", patience(), [this]() -> absl::StatusOr<bool> {
    if (!AwaitExit(daemon_, absl::ZeroDuration())) {
      return FindDaemon(home_).value_or(std::nullopt).has_value();
    }
    const std::string printed = ReadFile(home_.log_file(), kMaxRecordBytes).value_or("");
    return absl::UnavailableError("the daemon ended: " + OneLine(Utf8Tail(printed, 300), 300));
  });
}

void Rig::KillDaemon() {
  if (daemon_ == 0) return;
  kill(daemon_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(daemon_, nullptr, 0));
  daemon_ = 0;
}

absl::Status Rig::KillDaemonAndStartAnother() {
  KillDaemon();
  return StartDaemon();
}

std::string Rig::InWorkspace(absl::string_view name) const {
  return absl::StrCat(directory_, "/work/", name);
}

std::string Rig::ProgramPath(absl::string_view name) const {
  return JoinPath(ParentOf(setting_.perch), name);
}

absl::Duration Rig::patience() const {
  const ProxyConfig& proxy = paths_.Of(path());
  return absl::Minutes(1) + proxy.start_timeout + proxy.hang_timeout;
}

v1::SessionSpec Rig::BareSpec() const {
  v1::SessionSpec spec;
  spec.mutable_workspace()->set_directory(JoinPath(directory_, "work"));
  spec.mutable_workspace()->set_shared(true);
  spec.set_path(path());
  spec.set_forbid_fallback(true);
  *spec.mutable_limits()->mutable_timeout() = ToProto(kCheckTimeout);
  return spec;
}

v1::SessionSpec Rig::AgentSpec(const std::string& steps, const std::string& agent) const {
  v1::SessionSpec spec = BareSpec();
  v1::AgentTask& task = *spec.mutable_agent();
  task.set_name(agent);
  task.set_prompt(steps);
  task.set_model(agent == "codex"      ? "gpt-5.2"
                 : agent == "opencode" ? "anthropic/claude-sonnet-4-5"
                                       : "claude-sonnet-4-5");
  return spec;
}

v1::SessionSpec Rig::ShellSpec(const std::string& command) const {
  v1::SessionSpec spec = BareSpec();
  for (const char* word : {"sh", "-c", command.c_str()}) spec.mutable_command()->add_argv(word);
  return spec;
}

absl::StatusOr<v1::StartSessionResponse> Rig::Submit(const v1::SessionSpec& spec,
                                                     const std::string& key) {
  v1::StartSessionRequest request;
  request.set_key(key);
  *request.mutable_spec() = spec;
  request.mutable_environment()->set_complete(true);
  auto& variables = *request.mutable_environment()->mutable_variables();
  for (const auto& [name, value] : Variables()) variables[name] = value;
  variables["ANTHROPIC_API_KEY"] = provider_.key();
  variables["OPENAI_API_KEY"] = provider_.key();
  variables["PERCH_FAKE_RECORD"] = JoinPath(directory_, "launches.jsonl");
  return client_.Call(request);
}

absl::StatusOr<std::string> Rig::Launch(const v1::SessionSpec& spec) {
  PERCH_ASSIGN_OR_RETURN(const v1::StartSessionResponse response, Submit(spec, RandomId()));
  return response.session().id();
}

absl::StatusOr<v1::Session> Rig::Get(const std::string& id) {
  v1::GetSessionRequest request;
  request.set_id(id);
  PERCH_ASSIGN_OR_RETURN(const v1::GetSessionResponse response, client_.Call(request));
  return response.session();
}

absl::StatusOr<v1::Session> Rig::Wait(const std::string& id) {
  return AwaitSessionEnd(client_, "", id, patience());
}

absl::StatusOr<v1::Session> Rig::Run(const v1::SessionSpec& spec) {
  PERCH_ASSIGN_OR_RETURN(const std::string id, Launch(spec));
  return Wait(id);
}

absl::StatusOr<v1::Session> Rig::CancelAndWait(const std::string& id) {
  v1::CancelSessionRequest request;
  request.set_id(id);
  const absl::Status status = client_.Call(request).status();
  // That means that it has ended already.
  if (!absl::IsFailedPrecondition(status)) PERCH_RETURN_IF_ERROR(status);
  return Wait(id);
}

absl::Status Rig::AwaitFile(const std::string& id, absl::string_view name) {
  return AwaitCondition("the executor", patience(), [&]() -> absl::StatusOr<bool> {
    PERCH_ASSIGN_OR_RETURN(const v1::Session session, Get(id));
    if (PathExists(InWorkspace(name))) return true;
    if (!IsTerminal(session.state())) return false;
    return absl::AbortedError("the session ended early, as " + DescribeEnd(session));
  });
}

absl::StatusOr<std::string> Rig::Read(const v1::ArtifactRef& artifact) {
  v1::ReadArtifactRequest request;
  request.set_ref(artifact.ref());
  std::string bytes;
  PERCH_RETURN_IF_ERROR(client_.Stream(request, [&bytes](const v1::ReadArtifactResponse& piece) {
    bytes += piece.data();
    return true;
  }));
  return bytes;
}

absl::StatusOr<HeldSession> Rig::Hold(v1::SessionSpec spec) {
  const std::string name = RandomId();
  *spec.mutable_command() =
      ShellSpec(absl::StrCat(R"(printf '%s\n' "$ANTHROPIC_BASE_URL/v1" "$OPENAI_BASE_URL" )",
                             R"("$PERCH_MCP_URL" "$PERCH_MCP_TOKEN" > )", name, ".new; mv ", name,
                             ".new ", name, "; ", AwaitFileCommand("$PERCH_SESSION_ID")))
          .command();
  PERCH_ASSIGN_OR_RETURN(const std::string id, Launch(spec));
  PERCH_RETURN_IF_ERROR(AwaitFile(id, name));
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadFile(InWorkspace(name), 1 << 20));
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  lines.resize(4);
  return HeldSession{id, lines[0], lines[1], lines[2], lines[3]};
}

absl::StatusOr<v1::Session> Rig::Release(const HeldSession& held) {
  PERCH_RETURN_IF_ERROR(WriteFile(InWorkspace(held.id), ""));
  PERCH_ASSIGN_OR_RETURN(v1::Session session, Wait(held.id));
  PERCH_RETURN_IF_ERROR(RequireEnd(session));
  return session;
}

absl::StatusOr<std::string> Rig::CallTool(const HeldSession& held, const std::string& tool,
                                          absl::string_view arguments) const {
  PERCH_RETURN_IF_ERROR(Require(!held.mcp_url.empty(), "the session has no MCP server"));
  return PostJson(
      held.mcp_url, {{"Authorization", "Bearer " + held.mcp_token}},
      absl::Substitute(
          R"({"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":$0,"arguments":$1}})",
          JsonQuote(tool), arguments),
      patience());
}

size_t Rig::AgentLaunches() const {
  return std::ranges::count(
      ReadFile(JoinPath(directory_, "launches.jsonl"), kMaxRecordBytes).value_or(""), '\n');
}

std::string Rig::FakeProxyRecord() const {
  return ReadFile(JoinPath(directory_, "proxy.jsonl"), kMaxRecordBytes).value_or("");
}

std::string AwaitFileCommand(absl::string_view name) {
  return absl::StrCat("while [ ! -e ", name, " ]; do sleep 0.05; done");
}

std::string NameInWords(absl::string_view name, absl::string_view prefix) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripPrefix(name, prefix)), {{"_", " "}});
}

std::string DescribeEnd(const v1::Session& session) {
  return absl::StrCat(DescribeOutcome(session.state(), session.exit_reason()),
                      session.exit_detail().empty() ? "" : ": ", session.exit_detail());
}

absl::Status Require(bool holds, absl::string_view otherwise) {
  return holds ? absl::OkStatus() : absl::AbortedError(otherwise);
}

absl::Status RequireEnd(const v1::Session& session, v1::SessionState state, v1::ExitReason reason) {
  if (session.state() == state && session.exit_reason() == reason) return absl::OkStatus();
  const std::string wanted = state == v1::SESSION_STATE_SUCCEEDED
                                 ? ""
                                 : absl::StrCat("not as ", DescribeOutcome(state, reason), " but ");
  return absl::AbortedError(
      absl::StrCat("the session ended ", wanted, "as ", DescribeEnd(session)));
}

absl::Status RequirePath(const v1::Session& session, v1::Path path, v1::PathReason reason) {
  return Require(
      session.path() == path && session.path_reason() == reason,
      absl::StrCat("the session ran on ", DescribePath(session.path(), session.path_reason()),
                   ", and not on ", DescribePath(path, reason)));
}

absl::Status RequireRef(absl::string_view what, const v1::ArtifactRef& artifact,
                        absl::string_view bytes) {
  return Require(!artifact.ref().empty() && artifact.size() == bytes.size() &&
                     artifact.sha256() == Sha256Hex(bytes),
                 absl::StrCat(what, " has no ref with the size and the digest of its ",
                              bytes.size(), " bytes"));
}

absl::StatusOr<v1::Session> AwaitSessionEnd(Client& client, const std::string& tenant,
                                            const std::string& id, absl::Duration patience) {
  v1::WaitSessionRequest request;
  request.set_tenant(tenant);
  request.set_id(id);
  *request.mutable_timeout() = ToProto(kWaitSlice);
  v1::Session session;
  PERCH_RETURN_IF_ERROR(AwaitCondition("a session's end", patience, [&]() -> absl::StatusOr<bool> {
    PERCH_ASSIGN_OR_RETURN(const v1::WaitSessionResponse response, client.Call(request));
    session = response.session();
    return IsTerminal(session.state());
  }));
  return session;
}

}  // namespace perch
