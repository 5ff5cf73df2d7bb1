#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "artifacts/caveman/helper_calls.h"
#include "base/files.h"
#include "base/text.h"
#include "routing/paths/proxy_kind.h"
#include "routing/wire/json.h"

namespace perch {
namespace {

constexpr size_t kMaxRetrievedBytes = 32 << 20;

class Caveman final : public ProxyKind {
 public:
  explicit Caveman(ProxySite site) : site_(std::move(site)) {}

  absl::StatusOr<Program> Prepare() override {
    const std::string config = JoinPath(site_.directory, "caveman.yaml");
    Program program{
        .argv = {"serve"},
        .environment = {{"CAVEMAN_HOME", site_.directory},
                        {"CAVEMAN_CONFIG", config},
                        {"CAVE_SSRF_ALLOWLIST", site_.upstream.Authority()},
                        // The agent's own patience decides how long the provider may take.
                        {"CAVE_GATEWAY_UPSTREAM_TIMEOUT_MS", "86400000"},
                        {"CAVE_PROPAGATE_TRACE_HEADERS_UPSTREAM", "true"}}};
    if (site_.plan.expose_retrieval()) {
      const gateway::v1::Pin& pin = site_.plan.helper();
      PERCH_ASSIGN_OR_RETURN(helper_, VerifiedProgram::Load(pin.binary(), pin.sha256()));
      // The proxy takes this on trust, so it is set only where it is true.
      program.environment["CAVEMAN_RECOVERY"] = "mcp";
    }
    // An earlier turn's proxy may have been killed, and have had this port.
    PERCH_RETURN_IF_ERROR(RemoveTree(state_file()));
    PERCH_RETURN_IF_ERROR(
        WriteFile(config, absl::Substitute(R"({
  "mode": "compress",
  "listen": "127.0.0.1:$0",
  "subscription_compress": "live_zone",
  "toolschema_strip": "off",
  "breakpoint_plan": "off",
  "providers": {
    "anthropic": {"base_url": "http://$1/anthropic"},
    "openai": {"base_url": "http://$1/openai"}
  }
}
)",
                                           site_.port, site_.upstream.Authority())));
    return program;
  }

  std::optional<ProxyIdentity> Identify(HttpClient& proxy) const override {
    absl::StatusOr<HttpClient::Answer> answer = proxy.Fetch("/health/ready", kProbeTimeout);
    if (!answer.ok() || answer->status == 503) return std::nullopt;
    const JsonDocument health(std::move(answer->body));
    if (health.root()["service"].word() != "caveman-proxy") {
      return ProxyIdentity{.fault = PathFault{v1::PATH_REASON_PROXY_WRONG_IDENTITY,
                                              "what answers on its port is not caveman-proxy"}};
    }
    // Health is the same in every mode. Only this file tells.
    const JsonDocument file(ReadFile(state_file(), 1 << 20).value_or(""));
    const JsonSpan state = file.root();
    if (!state) return std::nullopt;
    ProxyIdentity identity{state["version"].Text(), static_cast<pid_t>(state["pid"].Count())};
    if (state["mode"].word() != "compress") {
      identity.fault = {v1::PATH_REASON_PROXY_WRONG_MODE,
                        absl::StrCat("it runs in the mode \"", OneLine(state["mode"].Text(), 40),
                                     "\", and not in \"compress\"")};
    } else if (state["recovery_via_mcp"].is_true() != site_.plan.expose_retrieval()) {
      identity.fault = {v1::PATH_REASON_PROXY_WRONG_MODE,
                        "it is wrong about whether the agent has its retrieval tool"};
    }
    return identity;
  }

  std::string ApiPath(const std::string& agent, bool chatgpt_login) const override {
    if (chatgpt_login) return "/chatgpt";
    return agent.empty() ? "/v1" : absl::StrCat("/w/", agent, "/v1");
  }

  RetrievalTool retrieval_tool() const override {
    return {"caveman_retrieve",
            "Returns the full text of a tool result that was shortened. Such a result ends in a "
            "line <<ccr:HANDLE>>. Pass that HANDLE, which starts with ccr_.",
            "recovery_handle"};
  }

  // A helper for each call, since one answers a repeated request with a note and not the bytes.
  absl::StatusOr<std::string> Retrieve(HttpClient&, const std::string& handle) const override {
    const absl::Time deadline = absl::Now() + absl::Milliseconds(site_.plan.hang_timeout_ms());
    PERCH_ASSIGN_OR_RETURN(const std::unique_ptr<HelperProcess> process,
                           HelperProcess::Start(*helper_, JoinPath(site_.directory, "helpers"),
                                                {deadline, kMaxRetrievedBytes}, site_.directory));
    return CallRetrieve(*process, handle);
  }

 private:
  std::string state_file() const {
    return JoinPath(site_.directory, absl::StrCat("run/", site_.port, ".json"));
  }

  const ProxySite site_;
  std::optional<VerifiedProgram> helper_;
};

}  // namespace

std::unique_ptr<ProxyKind> MakeCavemanKind(ProxySite site) {
  return std::make_unique<Caveman>(std::move(site));
}

}  // namespace perch
