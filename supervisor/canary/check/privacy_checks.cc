// The checks that content stays where it belongs.

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "base/ids.h"
#include "routing/http/client.h"
#include "routing/wire/json.h"
#include "supervisor/canary/check/checks.h"
#include "supervisor/canary/check/scratch.h"

namespace perch {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 30;

// A perch-fake-source, whose files in the workspace are named for it.
struct FakeSource {
  // Spaced, escaped and ordered so that parsing and printing it would change its bytes.
  std::string Result() const {
    return absl::Substitute(
        R"({"z": 1.50,  "content":[{"text":$0, "type":"text"}], "a":"\u00e9 é \/ 1e3"})",
        JsonQuote(DullLog(name)));
  }
  size_t Calls(const Rig& rig) const {
    return std::ranges::count(
        ReadFile(rig.InWorkspace(absl::StrCat(name, ".calls")), kMaxFileBytes).value_or(""), '\n');
  }

  const char* name;
  v1::ContentKind kind;
  const char* purpose;
};

constexpr FakeSource kTeam = {"team", v1::CONTENT_KIND_MEMORY, "team"};
constexpr FakeSource kDocs = {"docs", v1::CONTENT_KIND_CONTEXT, "public"};
// No session may reach this one.
constexpr FakeSource kDiary = {"diary", v1::CONTENT_KIND_MEMORY, "personal"};

absl::Status StartWithSources(Rig& rig) {
  std::string config;
  for (const FakeSource& source : {kTeam, kDocs, kDiary}) {
    const std::string file = rig.InWorkspace(source.name);
    absl::SubstituteAndAppend(
        &config,
        "[knowledge.$0]\nkind = \"$1\"\npurpose = \"$2\"\nreads = [\"search\"]\n"
        "command = [$3, $4, $5]\n",
        source.name, source.kind == v1::CONTENT_KIND_MEMORY ? "memory" : "context", source.purpose,
        JsonQuote(rig.ProgramPath("perch-fake-source")), JsonQuote(file),
        JsonQuote(file + ".calls"));
  }
  PERCH_RETURN_IF_ERROR(rig.Start(kSaysDone, config));
  for (const FakeSource& source : {kTeam, kDocs, kDiary}) {
    PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace(source.name), source.Result() + "\n"));
  }
  return absl::OkStatus();
}

absl::Status RequireBypass(const Rig& rig, const v1::Session& session, v1::PathReason reason) {
  if (rig.path() == v1::PATH_DIRECT) {
    return Require(session.path() == v1::PATH_DIRECT, "the session did not run Direct");
  }
  PERCH_RETURN_IF_ERROR(RequirePath(session, v1::PATH_DIRECT, reason));
  return Require(rig.FakeProxyRecord().empty() && ProcessesUnder(rig.home().leases()).empty(),
                 "a proxy was started for a session with Memory or Context");
}

absl::Status RequireCallsAreRouted(Rig& rig, const HeldSession& held) {
  for (const FakeSource& source : {kTeam, kDocs}) {
    PERCH_ASSIGN_OR_RETURN(std::string response,
                           rig.CallTool(held, absl::StrCat(source.name, "__search")));
    PERCH_RETURN_IF_ERROR(
        Require(JsonDocument(std::move(response)).root()["result"].raw() == source.Result(),
                absl::StrCat("the result of ", source.name, " did not arrive byte for byte")));
  }
  // Only the first may reach a source: the second is ambiguous, and the third was not selected.
  for (const char* tool : {"team__save", "save", "diary__search"}) {
    PERCH_RETURN_IF_ERROR(rig.CallTool(held, tool).status());
  }
  PERCH_RETURN_IF_ERROR(Require(kDiary.Calls(rig) == 0, "a call reached another purpose's source"));
  PERCH_RETURN_IF_ERROR(Require(kTeam.Calls(rig) == 2 && kDocs.Calls(rig) == 1,
                                "a write did not go to exactly its one source"));
  v1::SessionSpec worker = rig.ShellSpec("true");
  worker.set_parent_id(held.id);
  worker.add_knowledge(kDiary.name);
  return Require(!rig.Launch(worker).ok(), "a worker got a purpose that its parent lacks");
}

absl::Status RequireResultIsStored(Rig& rig, const v1::Session& session, const FakeSource& source) {
  const auto call =
      std::ranges::find(session.knowledge_calls(), source.name, &v1::KnowledgeCall::source);
  PERCH_RETURN_IF_ERROR(Require(call != session.knowledge_calls().end(), "no call is on record"));
  PERCH_ASSIGN_OR_RETURN(const std::string stored, rig.Read(call->result()));
  PERCH_RETURN_IF_ERROR(Require(stored == source.Result(), "its result was not stored exactly"));
  v1::GetArtifactRequest request;
  request.set_ref(call->result().ref());
  PERCH_ASSIGN_OR_RETURN(const v1::GetArtifactResponse response, rig.client().Call(request));
  const v1::Artifact& artifact = response.artifact();
  return Require(artifact.kind() == source.kind &&
                     std::ranges::count(artifact.purposes(), source.purpose) == 1 &&
                     std::ranges::count(artifact.purposes(), kDiary.purpose) == 0,
                 "its stored result has the wrong kind or purposes");
}

absl::Status RequireChatStaysDirect(Rig& rig) {
  v1::SessionSpec spec = rig.AgentSpec("Say nothing much.");
  spec.set_chat("chat");
  spec.add_knowledge(kTeam.name);
  for (const v1::PathReason reason :
       {v1::PATH_REASON_KNOWLEDGE_SELECTED, v1::PATH_REASON_KNOWLEDGE_IN_CHAT}) {
    PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Run(spec));
    PERCH_RETURN_IF_ERROR(RequireEnd(session));
    PERCH_RETURN_IF_ERROR(RequireBypass(rig, session, reason));
    spec.clear_knowledge();
  }
  return absl::OkStatus();
}

// Somewhere that a secret must not be. No place may hold the credential.
struct Place {
  std::string name;
  std::string bytes;
  // It may hold no prompt, key, label or output either.
  bool is_telemetry = false;
};

absl::StatusOr<std::string> FetchMetrics(const v1::HttpStatus& http, absl::Duration patience) {
  PERCH_RETURN_IF_ERROR(Require(!http.url().empty(), "the daemon has no metrics: " + http.error()));
  PERCH_ASSIGN_OR_RETURN(const Url url, Url::Parse(http.url()));
  HttpClient client(url, std::nullopt, absl::ZeroDuration());
  HttpHead head{.method = "GET", .target = "/metrics"};
  PERCH_ASSIGN_OR_RETURN(
      const std::unique_ptr<HttpStream> stream,
      client.Send(head, "", {.check = DeferredSignals::Check, .limit = patience}));
  PERCH_RETURN_IF_ERROR(stream->ReadResponse(head.method).status());
  PERCH_ASSIGN_OR_RETURN(std::string text, stream->ReadBody(kMaxFileBytes));
  PERCH_RETURN_IF_ERROR(Require(absl::StrContains(text, "perch_sessions_accepted_total"),
                                "the daemon's metrics count no sessions"));
  return text;
}

// Every place in which the telemetry check looks.
absl::StatusOr<std::vector<Place>> PlacesToLook(Rig& rig, const std::string& id) {
  PERCH_ASSIGN_OR_RETURN(const std::string log, ReadFile(rig.home().log_file(), kMaxFileBytes));
  PERCH_ASSIGN_OR_RETURN(const auto status, rig.client().Call(v1::GetStatusRequest()));
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Get(id));
  PERCH_RETURN_IF_ERROR(Require(absl::StrContains(log, id), "the daemon logged no session"));
  PERCH_ASSIGN_OR_RETURN(const std::string metrics, FetchMetrics(status.http(), rig.patience()));
  std::vector<Place> places = {
      {"the daemon's log", log, /*is_telemetry=*/true},
      {"the daemon's status", status.SerializeAsString(), /*is_telemetry=*/true},
      {"the daemon's metrics", metrics, /*is_telemetry=*/true},
      {"the session's record", session.SerializeAsString()},
      {"what the proxy was given", rig.FakeProxyRecord()}};
  for (const std::string& file : FilesUnder(rig.home().directory)) {
    places.push_back({absl::StrCat("the file ", absl::StripPrefix(file, rig.directory() + "/")),
                      ReadFile(file, kMaxFileBytes).value_or("")});
  }
  // Their files are compressed.
  PERCH_ASSIGN_OR_RETURN(const auto stored, rig.client().Call(v1::ListArtifactsRequest()));
  for (const v1::Artifact& artifact : stored.artifacts()) {
    PERCH_ASSIGN_OR_RETURN(std::string bytes, rig.Read(artifact.content()));
    places.push_back({"an artifact", std::move(bytes)});
  }
  for (const ProcessInfo& process : ProcessesUnder(rig.home().leases())) {
    places.push_back({"the proxy's environment", ReadProcessFile(process.pid, "environ")});
  }
  for (const ProcessInfo& process : ProcessesUnder(rig.directory())) {
    std::string words = ReadProcessFile(process.pid, "cmdline");
    // The provider is told there which key to expect.
    if (absl::StrContains(words, "perch-fake-provider")) continue;
    places.push_back({"a command line", std::move(words)});
  }
  return places;
}

constexpr std::array kMarkedParts = {"prompt", "key", "label", "output"};

// Each of kMarkedParts has its name and then `mark` in it.
absl::Status RequireNoLeak(Rig& rig, const std::string& id, const std::string& mark) {
  PERCH_ASSIGN_OR_RETURN(const std::vector<Place> places, PlacesToLook(rig, id));
  for (const Place& place : places) {
    PERCH_RETURN_IF_ERROR(Require(!absl::StrContains(place.bytes, rig.provider().key()),
                                  "the credential is in " + place.name));
    if (!place.is_telemetry) continue;
    for (const char* part : kMarkedParts) {
      PERCH_RETURN_IF_ERROR(Require(!absl::StrContains(place.bytes, part + mark),
                                    absl::StrCat("the session's ", part, " is in ", place.name)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckKnowledge(CheckRun& run) {
  Rig& rig = run.rig;
  PERCH_RETURN_IF_ERROR(StartWithSources(rig));
  v1::SessionSpec spec = rig.ShellSpec("");
  spec.add_knowledge(kTeam.name);
  spec.add_knowledge(kDocs.name);
  PERCH_ASSIGN_OR_RETURN(const HeldSession held, rig.Hold(spec));
  PERCH_ASSIGN_OR_RETURN(const v1::Session running, rig.Get(held.id));
  PERCH_RETURN_IF_ERROR(RequireBypass(rig, running, v1::PATH_REASON_KNOWLEDGE_SELECTED));
  PERCH_RETURN_IF_ERROR(RequireCallsAreRouted(rig, held));
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Release(held));
  for (const FakeSource& source : {kTeam, kDocs}) {
    PERCH_RETURN_IF_ERROR(WithContext(source.name, RequireResultIsStored(rig, session, source)));
  }
  PERCH_RETURN_IF_ERROR(WithContext("in a chat", RequireChatStaysDirect(rig)));
  return run.Pass("it ran Direct, with exact results and its purposes apart");
}

absl::Status CheckTelemetry(CheckRun& run) {
  Rig& rig = run.rig;
  const std::string mark = RandomId();
  PERCH_RETURN_IF_ERROR(
      rig.Start(absl::Substitute(R"([{"shell": "echo output$0"}, {"text": "output$0"}])", mark)));
  // It fails, since that is when a log is most tempted to quote.
  v1::SessionSpec spec = rig.AgentSpec(
      absl::Substitute(R"([{"converse": "prompt$0"}, {"run": $1},)"
                       R"( {"raw": {"line": "error: output$0", "stream": "stderr"}}, {"exit": 3}])",
                       mark, JsonQuote("touch started; " + AwaitFileCommand("go"))));
  (*spec.mutable_labels())["label" + mark] = "label" + mark;
  // A chat keeps the proxy's files past the session's end.
  spec.set_chat("chat");
  PERCH_ASSIGN_OR_RETURN(const v1::StartSessionResponse started, rig.Submit(spec, "key" + mark));
  const std::string& id = started.session().id();
  PERCH_RETURN_IF_ERROR(rig.AwaitFile(id, "started"));
  PERCH_RETURN_IF_ERROR(RequireNoLeak(rig, id, mark));
  PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace("go"), ""));
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Wait(id));
  PERCH_RETURN_IF_ERROR(
      Require(session.exit_code() == 3, "the session ended early, as " + DescribeEnd(session)));
  PERCH_RETURN_IF_ERROR(RequirePath(session, rig.path()));
  PERCH_RETURN_IF_ERROR(RequireNoLeak(rig, id, mark));
  return run.Pass("no content in the log or metrics, and the credential nowhere");
}

}  // namespace perch
