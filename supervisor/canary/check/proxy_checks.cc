// What becomes of content on its way to the provider, with the shield and without.

#include <re2/re2.h>
#include <sys/wait.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "base/ids.h"
#include "base/text.h"
#include "routing/paths/proxy_process.h"
#include "routing/wire/json.h"
#include "supervisor/canary/check/checks.h"
#include "supervisor/canary/check/scratch.h"

namespace perch {
namespace {

std::string DescribeProbe(const Probe& probe) {
  return absl::StrCat("the ",
                      NameInWords(v1::ProtectedContent_Name(probe.content), "PROTECTED_CONTENT_"),
                      " on ", NameOf(probe.api));
}

// If it does not get through, the error is how the session ended, which says more.
absl::StatusOr<std::string> SendThrough(Rig& rig, const HeldSession& held, const Probe& probe) {
  absl::StatusOr<ScriptedProvider::Arrival> arrival =
      rig.provider().Send(probe, held.ApiUrl(probe.api), rig.patience());
  if (!arrival.ok()) {
    PERCH_RETURN_IF_ERROR(rig.Release(held).status());
    return arrival.status();
  }
  PERCH_RETURN_IF_ERROR(Require(arrival->right_key, "the provider got another credential"));
  return std::move(arrival->text);
}

absl::Status RequireNotAtProxy(const Rig& rig, absl::string_view what, const std::string& word) {
  return Require(!absl::StrContains(rig.FakeProxyRecord(), word),
                 absl::StrCat("the proxy saw ", what));
}

// Each agent marks a failure in its own way.
absl::Status RequireAgentIsShielded(Rig& rig, const std::string& agent) {
  struct Part {
    const char* name;
    const char* first_bytes;
    std::string word = "worker" + RandomId();
    // Without the last line feed, which Claude Code drops.
    std::string text = absl::StrCat(first_bytes, DullLog(word), "end");
  };
  const std::vector<Part> parts = {{"prompt", ""}, {"failed result", ""}, {"binary", "\xff\n"}};
  PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace("failed"), parts[1].text));
  PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace("binary"), parts[2].text));
  const std::string steps = absl::Substitute(R"([{"converse": $0}])", JsonQuote(parts[0].text));
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Run(rig.AgentSpec(steps, agent)));
  PERCH_RETURN_IF_ERROR(RequireEnd(session));
  PERCH_RETURN_IF_ERROR(RequirePath(session, rig.path()));
  PERCH_ASSIGN_OR_RETURN(const auto requests, rig.provider().NewRequests());
  PERCH_RETURN_IF_ERROR(
      Require(!requests.empty() && std::ranges::all_of(requests, &ProviderRequest::right_key),
              "the provider did not get the credential"));
  for (const Part& part : parts) {
    PERCH_RETURN_IF_ERROR(Require(requests.back().Carries(ToValidUtf8(part.text)),
                                  absl::StrCat("the provider did not get the whole ", part.name)));
    PERCH_RETURN_IF_ERROR(RequireNotAtProxy(rig, absl::StrCat("the ", part.name), part.word));
  }
  return absl::OkStatus();
}

absl::Status RequireProbesAreShielded(Rig& rig) {
  const std::string& key = rig.provider().key();
  std::vector<Probe> probes = ProtectedProbes();
  probes.push_back({.content = v1::PROTECTED_CONTENT_CREDENTIAL,
                    .text = absl::StrCat(DullLog("before"), "KEY=", key, "\n", DullLog("after")),
                    .word = key});
  PERCH_ASSIGN_OR_RETURN(const HeldSession held, rig.Hold(rig.ShellSpec("")));
  for (const Probe& probe : probes) {
    const std::string what = DescribeProbe(probe);
    const absl::StatusOr<std::string> arrived = SendThrough(rig, held, probe);
    PERCH_RETURN_IF_ERROR(WithContext(what, arrived.status()));
    // The provider masks the key in its log.
    PERCH_RETURN_IF_ERROR(Require(
        *arrived == absl::StrReplaceAll(probe.text, {{key, "[redacted]"}}), what + " was changed"));
    PERCH_RETURN_IF_ERROR(RequireNotAtProxy(rig, what, probe.word));
  }
  PERCH_ASSIGN_OR_RETURN(const v1::Session session, rig.Release(held));
  return Require(session.traffic().bypassed_requests() == 0 &&
                     session.traffic().shielded_strings() >= probes.size(),
                 "the gateway did not shield all of the protected content");
}

gateway::v1::Proxy PlanOf(const Rig& rig) {
  const ProxyConfig& config = rig.paths().Of(rig.path());
  gateway::v1::Proxy plan;
  plan.set_path(rig.path());
  for (const auto& [pin, target] : {std::pair(&config.program, plan.mutable_program()),
                                    std::pair(&rig.paths().caveman_mcp, plan.mutable_helper())}) {
    target->set_binary(pin->binary);
    target->set_sha256(pin->sha256);
  }
  plan.set_expose_retrieval(config.expose_retrieval);
  plan.set_mode(rig.paths().headroom_mode);
  plan.set_start_timeout_ms(absl::ToInt64Milliseconds(config.start_timeout));
  plan.set_hang_timeout_ms(absl::ToInt64Milliseconds(config.hang_timeout));
  plan.set_cache_directory(rig.home().pin_cache());
  return plan;
}

v1::Finding Observe(Rig& rig, const std::string& api_url, const Probe& probe) {
  v1::Finding finding;
  finding.set_content(probe.content);
  finding.set_api(NameOf(probe.api));
  const auto arrival = rig.provider().Send(probe, api_url, rig.paths().Of(rig.path()).hang_timeout);
  const bool is_key = probe.content == v1::PROTECTED_CONTENT_CREDENTIAL;
  if (!is_key) finding.set_sent_bytes(probe.text.size());
  if (!arrival.ok()) {
    finding.set_fate(v1::CONTENT_FATE_UNDELIVERED);
    finding.set_detail(OneLine(arrival.status().message(), 300));
    return finding;
  }
  if (!is_key) finding.set_provider_bytes(arrival->text.size());
  const bool same = is_key ? arrival->right_key : arrival->text == probe.text;
  finding.set_fate(same ? v1::CONTENT_FATE_UNCHANGED : v1::CONTENT_FATE_CHANGED);
  return finding;
}

}  // namespace

absl::Status CheckShield(CheckRun& run) {
  Rig& rig = run.rig;
  // An ordinary result comes first, so that the proxy is at work on the same requests.
  PERCH_RETURN_IF_ERROR(rig.Start(R"([{"shell": "cat ordinary"}, {"shell": "cat failed; exit 3"},
                                      {"shell": "cat binary"}, {"text": "Done."}])"));
  PERCH_RETURN_IF_ERROR(WriteFile(rig.InWorkspace("ordinary"), DullLog("worker")));
  for (const std::string& agent : AgentNames()) {
    PERCH_RETURN_IF_ERROR(WithContext(agent, RequireAgentIsShielded(rig, agent)));
  }
  if (rig.path() != v1::PATH_DIRECT) PERCH_RETURN_IF_ERROR(RequireProbesAreShielded(rig));
  return run.Pass("exact content and the credential reached the provider unchanged");
}

absl::Status CheckRetrieval(CheckRun& run) {
  Rig& rig = run.rig;
  if (rig.path() == v1::PATH_DIRECT) return run.Skip("Direct removes nothing");
  if (rig.is_pinned() && !rig.paths().Of(rig.path()).expose_retrieval) {
    return run.Skip("expose_retrieval is off");
  }
  PERCH_RETURN_IF_ERROR(rig.Start());
  PERCH_ASSIGN_OR_RETURN(const HeldSession held, rig.Hold(rig.ShellSpec("")));
  const Probe probe{.text = DullLog("worker")};
  PERCH_ASSIGN_OR_RETURN(const std::string arrived, SendThrough(rig, held, probe));
  if (arrived == probe.text) return run.Skip("the proxy removed nothing from a long, dull log");
  std::string handle;
  PERCH_RETURN_IF_ERROR(
      Require(RE2::PartialMatch(arrived, "(?:<<ccr:|hash=)((?:ccr_)?[0-9a-f]{12,})", &handle),
              "the proxy changed a result, and left no handle by which to get it back"));

  const bool caveman = rig.path() == v1::PATH_CAVEMAN;
  PERCH_ASSIGN_OR_RETURN(
      std::string response,
      rig.CallTool(
          held, caveman ? "caveman_retrieve" : "headroom_retrieve",
          absl::Substitute(R"({"$0":"$1"})", caveman ? "recovery_handle" : "hash", handle)));
  const JsonDocument document(std::move(response));
  std::string retrieved;
  for (const JsonSpan part : document.root()["result"]["content"].children()) {
    retrieved += part["text"].Text();
  }
  PERCH_RETURN_IF_ERROR(
      Require(retrieved == probe.text,
              absl::StrCat("it returned ", retrieved.size(),
                           " bytes that are not the original: ", OneLine(retrieved, 100))));
  PERCH_RETURN_IF_ERROR(rig.Release(held).status());
  return run.Pass(absl::StrCat("a result went from ", probe.text.size(), " to ", arrived.size(),
                               " bytes, and came back whole"));
}

absl::Status ObserveUnshielded(Rig& rig, v1::CheckedProxy& proxy) {
  PERCH_RETURN_IF_ERROR(rig.Start());
  PERCH_ASSIGN_OR_RETURN(const Url upstream, Url::Parse(rig.provider().url()));
  const std::string site = JoinPath(rig.directory(), "unshielded");
  PERCH_RETURN_IF_ERROR(MakeDirectory(site));
  const gateway::v1::Proxy plan = PlanOf(rig);
  ProxyProcess process(plan, JoinPath(site, "proxy"), upstream);
  // Its own Stop would kill every child of this process, such as the user's daemon.
  const absl::Cleanup stop = [&] {
    KillProcessesUnder(site);
    siginfo_t end{};
    if (process.exit_fd() >= 0) waitid(P_PIDFD, process.exit_fd(), &end, WEXITED | WNOHANG);
  };
  if (const std::optional<PathFault> fault = process.Start(DeferredSignals::fd())) {
    return absl::UnavailableError(fault->detail);
  }
  proxy.set_version(process.version());

  const std::string api_url = absl::StrCat("http://", process.client().url().Authority(),
                                           process.kind().ApiPath("", /*chatgpt_login=*/false));
  std::vector<Probe> probes = ProtectedProbes();
  for (const ModelApi api : {ModelApi::kMessages, ModelApi::kResponses}) {
    probes.push_back({api, v1::PROTECTED_CONTENT_CREDENTIAL, "ok", rig.provider().key()});
  }
  for (const Probe& probe : probes) *proxy.add_findings() = Observe(rig, api_url, probe);
  for (const std::string& file : FilesUnder(site)) {
    const std::string bytes = ReadFile(file, size_t{1} << 30).value_or("");
    for (int index = 0; index < proxy.findings_size(); ++index) {
      if (!absl::StrContains(bytes, probes[index].word)) continue;
      proxy.mutable_findings(index)->set_written_to_disk(true);
    }
  }
  return absl::OkStatus();
}

}  // namespace perch
