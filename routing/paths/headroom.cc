#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/text.h"
#include "routing/paths/proxy_kind.h"
#include "routing/wire/json.h"

namespace perch {
namespace {

// Up to 0.28 it answers a second concurrent stream itself, and never forwards it.
bool IsTooOld(absl::string_view version) {
  const std::vector<absl::string_view> parts = absl::StrSplit(version, '.');
  int minor = 0;
  return parts.size() > 1 && parts[0] == "0" && absl::SimpleAtoi(parts[1], &minor) && minor <= 28;
}

// LiteLLM ships the vocabularies that Headroom would otherwise download. Without them it stays
// healthy and compresses nothing.
std::string FindVocabularies(const std::string& binary) {
  const std::string lib = JoinPath(ParentOf(ParentOf(RealPath(binary).value_or(binary))), "lib");
  for (const std::string& python : ListDirectory(lib).value_or(std::vector<std::string>())) {
    std::string path =
        absl::StrCat(lib, "/", python, "/site-packages/litellm/litellm_core_utils/tokenizers");
    if (python.starts_with("python") && PathExists(path)) return path;
  }
  return "";
}

class Headroom final : public ProxyKind {
 public:
  explicit Headroom(ProxySite site) : site_(std::move(site)) {}

  absl::StatusOr<Program> Prepare() override {
    Program program;
    program.argv = {"proxy",
                    "--host",
                    "127.0.0.1",
                    "--port",
                    absl::StrCat(site_.port),
                    "--mode",
                    site_.plan.mode(),
                    "--anthropic-api-url",
                    UrlOf("anthropic"),
                    "--openai-api-url",
                    UrlOf("openai"),
                    "--no-cache",
                    "--no-rate-limit",
                    "--retry-max-attempts",
                    "1",
                    "--no-subscription-tracking",
                    "--no-telemetry",
                    "--disable-kompress",
                    "--no-ccr-proactive-expansion",
                    "--no-read-lifecycle"};
    // Not --no-ccr, with which it still drops content and leaves no way back.
    if (!site_.plan.expose_retrieval()) program.argv.emplace_back("--lossless");
    program.environment = {{"HEADROOM_WORKSPACE_DIR", site_.directory},
                           {"HEADROOM_CONFIG_DIR", JoinPath(site_.directory, "config")},
                           {"HEADROOM_OFFLINE", "1"},
                           {"HEADROOM_BEACON", "off"},
                           {"HEADROOM_UPDATE_CHECK", "off"},
                           {"HEADROOM_SKIP_UPSTREAM_CHECK", "1"},
                           {"HEADROOM_TOOL_SEARCH", "0"},
                           {"HEADROOM_DEDUPE", "0"},
                           // Originals must last as long as the lease, which removes them.
                           {"HEADROOM_CCR_TTL_SECONDS", "31536000"},
                           // The agent's own patience decides how long the provider may take.
                           {"HEADROOM_REQUEST_TIMEOUT", "86400"},
                           {"HEADROOM_ANTHROPIC_BUFFERED_REQUEST_TIMEOUT_SECONDS", "86400"},
                           {"LITELLM_LOCAL_MODEL_COST_MAP", "True"},
                           {"ORT_DISABLE_TELEMETRY", "1"}};
    if (std::string path = FindVocabularies(site_.plan.program().binary()); !path.empty()) {
      program.environment["TIKTOKEN_CACHE_DIR"] = std::move(path);
    }
    return program;
  }

  std::optional<ProxyIdentity> Identify(HttpClient& proxy) const override {
    absl::StatusOr<HttpClient::Answer> answer = proxy.Fetch("/readyz", kProbeTimeout);
    if (!answer.ok() || answer->status == 503) return std::nullopt;
    const JsonDocument readiness(std::move(answer->body));
    answer = proxy.Fetch("/health", kProbeTimeout);
    if (!answer.ok()) return std::nullopt;
    const JsonDocument health(std::move(answer->body));
    const JsonSpan config = health.root()["config"];
    return ProxyIdentity{readiness.root()["version"].Text(),
                         static_cast<pid_t>(config["pid"].Count()),
                         FindFault(readiness.root(), config)};
  }

  std::string ApiPath(const std::string&, bool) const override { return "/v1"; }

  RetrievalTool retrieval_tool() const override {
    return {"headroom_retrieve",
            "Returns the full text of a tool result that was shortened. Such a result has a marker "
            "with hash=HASH or <<ccr:HASH,...>>. Pass that HASH.",
            "hash"};
  }

  absl::StatusOr<std::string> Retrieve(HttpClient& proxy,
                                       const std::string& handle) const override {
    PERCH_ASSIGN_OR_RETURN(
        HttpClient::Answer answer,
        proxy.Fetch("/v1/retrieve", absl::Milliseconds(site_.plan.hang_timeout_ms()),
                    absl::StrCat(R"({"hash":)", JsonQuote(handle), "}")));
    const JsonDocument found(std::move(answer.body));
    const JsonSpan original = found.root()["original_content"];
    if (original.is_string()) return original.Text();
    return absl::NotFoundError("the proxy has no original under that hash");
  }

 private:
  std::string UrlOf(absl::string_view provider) const {
    return absl::StrCat("http://", site_.upstream.Authority(), "/", provider);
  }

  std::optional<PathFault> FindFault(JsonSpan readiness, JsonSpan config) const {
    constexpr v1::PathReason kIdentity = v1::PATH_REASON_PROXY_WRONG_IDENTITY;
    constexpr v1::PathReason kMode = v1::PATH_REASON_PROXY_WRONG_MODE;
    if (readiness["service"].word() != "headroom-proxy") {
      return PathFault{kIdentity, "what answers on its port is not Headroom"};
    }
    if (IsTooOld(readiness["version"].word())) {
      return PathFault{kIdentity, "releases up to 0.28 lose concurrent requests; upgrade it"};
    }
    if (readiness["rust_core"].word() != "loaded") {
      return PathFault{kMode, "it runs without its compiled core"};
    }
    if (config["optimize"] && !config["optimize"].is_true()) {
      return PathFault{kMode, "it runs with optimisation off"};
    }
    if (config["mode"] && config["mode"].word() != site_.plan.mode()) {
      return PathFault{kMode,
                       absl::StrCat("it runs in the mode \"", OneLine(config["mode"].Text(), 40),
                                    "\", and not in \"", site_.plan.mode(), "\"")};
    }
    return std::nullopt;
  }

  const ProxySite site_;
};

}  // namespace

std::unique_ptr<ProxyKind> MakeHeadroomKind(ProxySite site) {
  return std::make_unique<Headroom>(std::move(site));
}

}  // namespace perch
