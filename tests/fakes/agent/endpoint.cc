#include "tests/fakes/agent/endpoint.h"

#include <toml++/toml.h>

#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace perch::fakes {
namespace {

// Replaces each variable's name between `open` and a closing brace with its value.
std::string Expand(const Json& text, const char* open) {
  const Json environment = Environment();
  std::vector<std::pair<std::string, std::string>> replacements;
  for (const auto& variable : environment.items()) {
    replacements.emplace_back(absl::StrCat(open, variable.key(), "}"), Text(variable.value()));
  }
  return absl::StrReplaceAll(Text(text), replacements);
}

// `open` is null if values are taken as they are.
void AddHeaders(const Json& given, const char* open, Headers& headers) {
  for (const auto& header : given.items()) {
    headers[absl::AsciiStrToLower(header.key())] =
        open == nullptr ? Text(header.value()) : Expand(header.value(), open);
  }
}

void AddBearer(const std::string& token, Headers& headers) {
  if (!token.empty()) headers["authorization"] = "Bearer " + token;
}

std::vector<std::string> Words(const Json& first, const Json& rest) {
  std::vector<std::string> words;
  for (const Json& word : first) words.push_back(Text(word));
  for (const Json& word : rest) words.push_back(Text(word));
  return words;
}

Json InlineOrFile(const std::string& value) {
  return value.starts_with('{') ? ParseOrDiscard(value) : ReadJsonOrDiscard(value);
}

absl::StatusOr<Endpoint> ClaudeEndpoint(const Invocation& invocation) {
  Json environment = Environment();
  const Json settings = InlineOrFile(invocation.settings);
  if (At(settings, "env").is_object()) environment.update(At(settings, "env"));
  const auto variable = [&environment](const char* name) { return Text(At(environment, name)); };
  const std::string base = variable("ANTHROPIC_BASE_URL");
  if (base.empty()) return absl::NotFoundError("no ANTHROPIC_BASE_URL, in --settings or otherwise");

  Endpoint endpoint{
      &MessagesApi(),
      base + "/v1/messages?beta=true",
      invocation.model,
      {{"user-agent", "claude-cli/0.0.0 (perch-fake-agent)"}, {"anthropic-version", "2023-06-01"}}};
  if (const std::string key = variable("ANTHROPIC_API_KEY"); !key.empty()) {
    endpoint.headers["x-api-key"] = key;
  } else {
    AddBearer(variable("CLAUDE_CODE_OAUTH_TOKEN"), endpoint.headers);
  }
  AddBearer(variable("ANTHROPIC_AUTH_TOKEN"), endpoint.headers);
  const std::string custom = variable("ANTHROPIC_CUSTOM_HEADERS");
  for (const absl::string_view line : absl::StrSplit(custom, '\n', absl::SkipWhitespace())) {
    const std::pair<std::string, std::string> header =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    endpoint.headers[absl::AsciiStrToLower(header.first)] =
        std::string(absl::StripAsciiWhitespace(header.second));
  }

  for (const std::string& config : invocation.mcp_configs) {
    const Json server = At(InlineOrFile(config), "mcpServers", "perch");
    if (server.is_null()) continue;
    endpoint.mcp = {.url = Expand(At(server, "url"), "${"),
                    .command = Words(At(server, "command"), At(server, "args")),
                    .environment = At(server, "env")};
    AddHeaders(At(server, "headers"), "${", endpoint.mcp.headers);
  }
  return endpoint;
}

Json CodexConfig(const std::vector<std::string>& overrides) {
  Json config = Json::object();
  for (const std::string& setting : overrides) {
    std::ostringstream json;
    try {
      json << toml::json_formatter(toml::parse(setting));
    } catch (const toml::parse_error&) {
      // Codex takes a value that is not TOML as a string.
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(setting, absl::MaxSplits('=', 1));
      json << toml::json_formatter(toml::parse(parts.first + "=" + Dump(parts.second)));
    }
    config.merge_patch(ParseOrDiscard(json.str()));
  }
  return config;
}

absl::StatusOr<Endpoint> CodexEndpoint(const Invocation& invocation) {
  const Json config = CodexConfig(invocation.overrides);
  const Json provider = At(config, "model_providers", Text(At(config, "model_provider")));
  const std::string base = Text(At(provider, "base_url"));
  if (base.empty()) return absl::NotFoundError("no -c model_provider that has a base_url");

  Endpoint endpoint{&ResponsesApi(),
                    base + "/responses",
                    invocation.model,
                    {{"user-agent", "codex_exec/0.0.0 (perch-fake-agent)"}}};
  const std::string key_variable = Text(At(provider, "env_key"));
  AddBearer(Variable(key_variable.empty() ? "CODEX_API_KEY" : key_variable), endpoint.headers);
  AddHeaders(At(provider, "http_headers"), nullptr, endpoint.headers);

  const Json server = At(config, "mcp_servers", "perch");
  endpoint.mcp = {.url = Text(At(server, "url")),
                  .command = Words(At(server, "command"), At(server, "args")),
                  .environment = At(server, "env")};
  AddHeaders(At(server, "http_headers"), nullptr, endpoint.mcp.headers);
  AddBearer(Variable(Text(At(server, "bearer_token_env_var"))), endpoint.mcp.headers);
  return endpoint;
}

absl::StatusOr<Endpoint> OpenCodeEndpoint(const Invocation& invocation) {
  const Json config = ParseOrDiscard(Variable("OPENCODE_CONFIG_CONTENT"));
  const std::pair<std::string, std::string> model =
      absl::StrSplit(invocation.model, absl::MaxSplits('/', 1));
  const std::string& provider = model.first;
  const Json options = At(config, "provider", provider, "options");
  const std::string base = Expand(At(options, "baseURL"), "{env:");
  if (base.empty()) {
    return absl::NotFoundError("OPENCODE_CONFIG_CONTENT has no baseURL for " + Dump(provider));
  }
  std::string key = Expand(At(options, "apiKey"), "{env:");
  if (key.empty()) key = Variable(absl::AsciiStrToUpper(provider) + "_API_KEY");

  Endpoint endpoint{.model = model.second,
                    .headers = {{"user-agent", "opencode/0.0.0 (perch-fake-agent)"}}};
  if (provider == "anthropic") {
    endpoint.url = base + "/messages";
    endpoint.headers["anthropic-version"] = "2023-06-01";
    if (!key.empty()) endpoint.headers["x-api-key"] = key;
  } else {
    endpoint.url = base + (provider == "openai" ? "/responses" : "/chat/completions");
    AddBearer(key, endpoint.headers);
  }
  endpoint.api = ApiOfPath(endpoint.url);
  AddHeaders(At(options, "headers"), "{env:", endpoint.headers);

  const Json server = At(config, "mcp", "perch");
  endpoint.mcp = {.url = Expand(At(server, "url"), "{env:"),
                  .command = Words(At(server, "command"), nullptr),
                  .environment = At(server, "environment")};
  AddHeaders(At(server, "headers"), "{env:", endpoint.mcp.headers);
  return endpoint;
}

}  // namespace

absl::StatusOr<Endpoint> FindEndpoint(const Invocation& invocation) {
  if (invocation.cli == Cli::kClaude) return ClaudeEndpoint(invocation);
  if (invocation.cli == Cli::kOpenCode) return OpenCodeEndpoint(invocation);
  try {
    return CodexEndpoint(invocation);
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(absl::StrCat("-c: ", error.what()));
  }
}

}  // namespace perch::fakes
