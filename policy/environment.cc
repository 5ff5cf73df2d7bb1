#include "policy/environment.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace perch {
namespace {

// Lists are separated by blanks. A name that ends in "*" is a prefix.
bool IsListed(absl::string_view name, absl::string_view list) {
  for (absl::string_view pattern : absl::StrSplit(list, ' ')) {
    if (absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern) {
      return true;
    }
  }
  return false;
}

constexpr absl::string_view kBasic =
    "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR XDG_* PERCH_HOME "
    "CLAUDE_CONFIG_DIR CODEX_HOME";
constexpr absl::string_view kNetwork =
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy "
    "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS CODEX_CA_CERTIFICATE";
constexpr absl::string_view kService =
    "PERCH_CRASH_* LD_LIBRARY_PATH LD_PRELOAD ASAN_OPTIONS LSAN_OPTIONS TSAN_OPTIONS UBSAN_OPTIONS";
constexpr absl::string_view kPerchOnly =
    "PERCH_ADDRESS PERCH_TOKEN PERCH_CERT_FILE PERCH_MCP_TOKEN PERCH_MCP_URL PERCH_SESSION_ID "
    "PERCH_OUTPUT_PIPES PERCH_CRASH_* PERCH_ARCHIVE_*";
// An agent that finds these takes itself for a tool of the agent that called perch.
constexpr absl::string_view kEnclosingAgent =
    "CLAUDECODE CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SSE_PORT "
    "CODEX_SANDBOX CODEX_SANDBOX_NETWORK_DISABLED CODEX_THREAD_ID OPENCODE OPENCODE_PID";

constexpr char kGatewayVariable[] = "PERCH_GATEWAY_URL";
constexpr absl::string_view kSavedPrefix = "PERCH_SAVED_";
constexpr std::array kRedirecting = {"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL",
                                     "OPENCODE_CONFIG_CONTENT"};

struct ProviderVariables {
  // As OpenCode names them. "NAME*" covers a family, such as "google-vertex".
  absl::string_view providers;
  absl::string_view variables;
};

constexpr ProviderVariables kProviderVariables[] = {
    {"anthropic", "ANTHROPIC_* CLAUDE_CODE_OAUTH_* CLAUDE_API_KEY"},
    {"anthropic amazon-bedrock", "AWS_BEARER_TOKEN_BEDROCK"},
    {"openai", "OPENAI_* CODEX_API_KEY CODEX_ACCESS_TOKEN"},
    {"openai azure*", "AZURE_OPENAI_* AZURE_API_KEY"},
    {"google*", "GEMINI_* GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY"},
    {"opencode*", "OPENCODE_API_KEY"},
    {"openrouter", "OPENROUTER_*"},
    {"vercel", "AI_GATEWAY_API_KEY"},
    {"alibaba*", "DASHSCOPE_*"},
    {"baseten", "BASETEN_*"},
    {"cerebras", "CEREBRAS_*"},
    {"cohere", "COHERE_* CO_API_KEY"},
    {"deepinfra", "DEEPINFRA_*"},
    {"deepseek", "DEEPSEEK_*"},
    {"fireworks*", "FIREWORKS_*"},
    {"groq", "GROQ_*"},
    {"huggingface", "HF_TOKEN HUGGINGFACE_API_KEY HUGGING_FACE_HUB_TOKEN"},
    {"minimax*", "MINIMAX_*"},
    {"mistral", "MISTRAL_*"},
    {"moonshot* kimi*", "MOONSHOT_* KIMI_*"},
    {"nebius", "NEBIUS_API_KEY"},
    {"nvidia", "NVIDIA_API_KEY"},
    {"ollama*", "OLLAMA_API_KEY"},
    {"perplexity*", "PERPLEXITY_*"},
    {"together*", "TOGETHER_*"},
    {"xai", "XAI_*"},
    {"zai* zhipu*", "ZHIPU_* ZAI_*"},
};

// The providers that the variable belongs to, or "" if it is no provider's.
absl::string_view OwnersOf(absl::string_view name) {
  const std::string upper = absl::AsciiStrToUpper(name);
  for (const auto& [providers, variables] : kProviderVariables) {
    if (IsListed(upper, variables)) return providers;
  }
  return "";
}

std::string WithLoopback(const std::string& hosts) {
  constexpr char kLoopback[] = "127.0.0.1";
  if (hosts.empty()) return kLoopback;
  // Some programs take "*" only if it stands alone.
  if (hosts == "*") return hosts;
  for (const absl::string_view host : absl::StrSplit(hosts, ',')) {
    if (absl::StripAsciiWhitespace(host) == kLoopback) return hosts;
  }
  return absl::StrCat(hosts, ",", kLoopback);
}

template <typename Predicate>
Environment Only(Environment environment, Predicate keep) {
  std::erase_if(environment, [&keep](const auto& entry) { return !keep(entry.first); });
  return environment;
}

}  // namespace

Environment BasicVariables(const Environment& environment, const std::vector<std::string>& also) {
  return Only(environment, [&also](const std::string& name) {
    return IsListed(name, kBasic) || IsListed(name, kNetwork) ||
           std::find(also.begin(), also.end(), name) != also.end();
  });
}

Environment ServiceVariables(const Environment& environment) {
  return Only(environment, [](const std::string& name) {
    return IsListed(name, kBasic) || IsListed(name, kNetwork) || IsListed(name, kService);
  });
}

Environment NetworkVariables(const Environment& environment) {
  return Only(environment, [](const std::string& name) { return IsListed(name, kNetwork); });
}

void ExemptLoopback(Environment& environment) {
  // A program reads only one of the two, so a new one must not hide the other's hosts.
  const std::string upper = ValueOf(environment, "NO_PROXY");
  const std::string lower = ValueOf(environment, "no_proxy");
  environment["NO_PROXY"] = WithLoopback(upper.empty() ? lower : upper);
  environment["no_proxy"] = WithLoopback(lower.empty() ? upper : lower);
}

Environment CredentialsOf(const std::string& provider, const Environment& environment) {
  return Only(environment, [&provider](const std::string& name) {
    const absl::string_view owners = OwnersOf(name);
    return !owners.empty() && IsListed(provider, owners);
  });
}

std::vector<std::string> ProviderKeys(const Environment& environment) {
  std::vector<std::string> keys;
  for (const auto& [name, value] : environment) {
    const bool is_key = absl::EndsWith(name, "_KEY") || absl::EndsWith(name, "_TOKEN");
    if (is_key && !OwnersOf(name).empty()) keys.push_back(value);
  }
  return keys;
}

void MarkGateway(const std::string& url, Environment& environment) {
  environment[kGatewayVariable] = url;
  for (const char* name : kRedirecting) {
    if (environment.contains(name))
      environment[absl::StrCat(kSavedPrefix, name)] = environment[name];
  }
}

void UndoEnclosingGateway(Environment& environment) {
  const auto gateway = environment.extract(kGatewayVariable);
  if (!gateway || gateway.mapped().empty()) return;
  for (const char* name : kRedirecting) {
    const auto saved = environment.extract(absl::StrCat(kSavedPrefix, name));
    if (!absl::StrContains(ValueOf(environment, name), gateway.mapped())) continue;
    environment.erase(name);
    if (saved) environment[name] = saved.mapped();
  }
}

Environment ForCommand(Environment environment) {
  return Only(std::move(environment),
              [](const std::string& name) { return !IsListed(name, kPerchOnly); });
}

Environment ForAgent(const std::string& provider, Environment environment) {
  return Only(ForCommand(std::move(environment)), [&provider](const std::string& name) {
    const absl::string_view owners = OwnersOf(name);
    return (owners.empty() || IsListed(provider, owners)) && !IsListed(name, kEnclosingAgent);
  });
}

}  // namespace perch
