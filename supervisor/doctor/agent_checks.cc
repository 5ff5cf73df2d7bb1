// Checks of what a session would use: its agent, its way to the provider, and its sources.
#include <sys/stat.h>

#include <algorithm>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/text.h"
#include "executors/agents/model_route.h"
#include "executors/agents/outcome.h"
#include "executors/agents/recipes.h"
#include "policy/environment.h"
#include "routing/knowledge/router.h"
#include "routing/paths/proxy_kind.h"
#include "supervisor/doctor/checks.h"
#include "supervisor/sessions/session_knowledge.h"

namespace perch {
namespace {

constexpr absl::Duration kCommandTimeout = absl::Minutes(1);
constexpr size_t kMaxListedTools = 12;

// An agent as a session that is started from here would find it.
struct LocalAgent {
  Agent agent;
  std::string name;
  v1::AgentTask task;
  std::string provider;
  std::string directory;
  Environment environment;
  absl::StatusOr<std::string> program = "";
  // The config relies on it. What is wrong with any other is only noted.
  bool is_wanted = false;

  Diagnosis Fault(absl::string_view detail, absl::string_view fix) const {
    if (is_wanted) return {absl::StrCat(name, ": ", detail), std::string(fix)};
    return Diagnosis::Note(absl::StrCat(name, ": ", detail, "; to use it, ", fix));
  }

  // Away from any project, whose settings could start hooks or plugins.
  absl::StatusOr<Finished> Run(std::vector<std::string> arguments, Environment variables) const {
    arguments.insert(arguments.begin(), *program);
    variables["OPENCODE_DISABLE_MODELS_FETCH"] = "1";
    variables["PWD"] = "/";
    return RunProgram({std::move(arguments), std::move(variables)}, {.timeout = kCommandTimeout});
  }

  ModelRoute Route(const Config& config) const {
    return FindAgentRoute(agent, task, directory, environment, config.provider_urls);
  }
};

std::vector<LocalAgent> LocalAgents(const Patient& patient) {
  const Config& config = *patient.config;
  std::vector<LocalAgent> agents;
  for (const auto& [agent, own] : config.agents) {
    LocalAgent& local = agents.emplace_back(LocalAgent{agent, std::string(NameOf(agent))});
    local.task.set_name(local.name);
    local.task.set_model(own.model);
    local.provider = ProviderOf(agent, own.model);
    local.directory = RealPath(".").value_or("/");
    local.environment = ForAgent(local.provider, patient.environment);
    TakeSourceTokens(config.knowledge, local.environment);
    UndoEnclosingGateway(local.environment);
    local.program = FindProgram(own.binary, ValueOf(local.environment, "PATH"), local.directory);
    local.is_wanted = agent == config.default_agent || own.binary != local.name ||
                      !own.model.empty() ||
                      std::ranges::any_of(config.tenants, [&local](const auto& tenant) {
                        return std::ranges::count(tenant.second.agents, local.name) > 0;
                      });
  }
  return agents;
}

// Runs `diagnose` for all of `items` at once, since each may take its whole timeout.
template <typename Items, typename Diagnose>
Diagnoses ForEach(const Items& items, const Diagnose& diagnose) {
  std::vector<std::future<Diagnoses>> running;
  running.reserve(items.size());
  for (const auto& item : items)
    running.push_back(std::async(std::launch::async, diagnose, std::cref(item)));
  Diagnoses found;
  for (auto& result : running) std::ranges::move(result.get(), std::back_inserter(found));
  return found;
}

std::string Letters(absl::string_view text) {
  std::string letters = absl::AsciiStrToLower(text);
  std::erase_if(letters, [](char c) { return !absl::ascii_isalnum(c); });
  return letters;
}

// How the agent says that it is authenticated. Empty if it says that it is not. A status can show
// part of a key or an address, so none of its text is passed on but Claude Code's keyword.
absl::StatusOr<std::string> AskLogin(const LocalAgent& local, const Config& config) {
  if (local.agent == Agent::kClaude) {
    PERCH_ASSIGN_OR_RETURN(Finished run, local.Run({"auth", "status"}, local.environment));
    const JsonDocument status(std::move(run.output));
    if (!status.root()["loggedIn"])
      return absl::UnknownError("`claude auth status` printed no status");
    if (!status.root()["loggedIn"].is_true()) return "";
    return absl::StrCat("says that it is signed in (",
                        OneLine(status.root()["authMethod"].word(), 30), ")");
  }
  if (local.agent == Agent::kCodex) {
    Environment variables = local.environment;
    OfferOpenAiKey(variables);
    // Its status is blind to both of these.
    if (!ValueOf(variables, "CODEX_API_KEY").empty()) return "has a key in the environment";
    if (!local.Route(config).codex_provider.empty()) return "uses a provider from its own settings";
    PERCH_ASSIGN_OR_RETURN(const Finished run, local.Run({"login", "status"}, variables));
    if (run.exit_code == 0) return "says that it is signed in";
    if (absl::StrContains(run.errors + run.output, "Not logged in")) return "";
    return absl::UnknownError(
        absl::StrCat("`codex login status` exited with code ", run.exit_code));
  }
  PERCH_ASSIGN_OR_RETURN(const Finished run, local.Run({"auth", "list"}, local.environment));
  if (run.exit_code != 0) {
    return absl::UnknownError(
        absl::StrCat("`opencode auth list` exited with code ", run.exit_code));
  }
  // An entry is a bullet and the provider's title, which is its id with capitals and blanks.
  const std::string list = StripControlCodes(run.output + run.errors);
  for (const absl::string_view line : absl::StrSplit(list, '\n')) {
    if (absl::StartsWith(Letters(line), Letters(local.provider))) {
      return "lists a credential for " + local.provider;
    }
  }
  return "";
}

// The proxy that answers where the agent's requests go, if that is on this machine.
std::string FindListeningProxy(const ModelRoute& route) {
  const absl::StatusOr<Url> url = Url::Parse(route.api_url);
  if (!url.ok() || !url->IsLoopback()) return "";
  if (!route.url_is_users && url->port != 8787) return "";
  HttpClient server(*url, std::nullopt, absl::ZeroDuration());
  const std::string proxy = NameProxyAt(server).value_or("");
  return proxy.empty()
             ? ""
             : absl::StrCat(proxy, " answers at ", url->Authority(), ", where its requests go");
}

absl::StatusOr<std::vector<OfferedTool>> AskTools(const Patient& patient,
                                                  const SourceConfig& config,
                                                  const std::string& token) {
  gateway::v1::Source plan;
  *plan.mutable_about() = config.about;
  plan.set_timeout_ms(absl::ToInt64Milliseconds(config.timeout));
  plan.set_max_result_bytes(config.max_result);
  if (config.url.empty()) {
    // Through its keeper, so that no second server runs beside the one that sessions use.
    PERCH_ASSIGN_OR_RETURN(const std::string self, OwnProgramPath());
    PERCH_ASSIGN_OR_RETURN(const KeptServer kept, KeepServer(patient.home, ParentOf(self),
                                                             patient.environment, config, token));
    plan.set_keeper_directory(kept.directory);
  } else {
    plan.set_url(config.url);
    plan.set_token(token);
  }
  const std::unique_ptr<SourceClient> client =
      plan.has_url() ? MakeHttpSource(plan) : MakeKeptSource(plan);
  absl::StatusOr<std::vector<OfferedTool>> tools = FetchTools(*client, config.timeout);
  client->Close();
  return tools;
}

Diagnosis DiagnoseSource(const Patient& patient, const std::string& name,
                         const SourceConfig& config) {
  // Its keeper would stay for a while, with this user's rights, in place of the daemon's.
  if (struct stat home{}; config.url.empty() && stat(patient.home.directory.c_str(), &home) == 0 &&
                          home.st_uid != geteuid()) {
    return Diagnosis::Note(name + " was not asked: only the home's owner may start its server");
  }
  const std::string& variable = config.token_variable;
  const std::string token = ValueOf(patient.environment, variable);
  if (!variable.empty() && token.empty()) {
    return {absl::StrCat(name, ": its token_env, ", variable, ", is not set here"),
            "set it for this command, and for `perch serve` or each request"};
  }
  const absl::StatusOr<std::vector<OfferedTool>> tools = AskTools(patient, config, token);
  if (!tools.ok()) {
    std::string fix =
        absl::StrCat(config.url.empty() ? "run its command by hand to see why" : "start its server",
                     ", or correct [knowledge.", name, "]");
    if (absl::IsUnauthenticated(tools.status())) {
      fix = absl::StrCat("put a token that it accepts in ",
                         variable.empty() ? "a variable that token_env names" : variable);
    }
    return {absl::StrCat(name, ": ", tools.status().message()), fix};
  }
  std::vector<std::string> names;
  for (const OfferedTool& tool : *tools) names.push_back(OneLine(tool.name, 64));
  const size_t count = names.size();
  if (count > kMaxListedTools) {
    names.resize(kMaxListedTools);
    names.push_back(absl::StrCat("and ", count - kMaxListedTools, " more"));
  }
  if (count == 0) {
    return {name + " answers, and offers no tools",
            absl::StrCat("check that [knowledge.", name, "] names the right server")};
  }
  const std::string offers = absl::StrCat(name, " offers ", absl::StrJoin(names, ", "));
  for (const std::string& read : config.reads) {
    if (std::ranges::count(*tools, read, &OfferedTool::name) > 0) continue;
    return {absl::StrCat(offers, ", but not \"", read, "\""),
            absl::StrCat("correct knowledge.", name, ".reads")};
  }
  return {offers};
}

}  // namespace

Diagnoses DiagnoseAgents(const Patient& patient) {
  return ForEach(LocalAgents(patient), [&patient](const LocalAgent& local) -> Diagnoses {
    std::string fix = absl::StrCat("install it, or set agents.", local.name, ".binary");
    if (local.agent == patient.config->default_agent) fix += ", or name another in agents.default";
    if (!local.program.ok()) return {local.Fault(local.program.status().message(), fix)};
    const absl::StatusOr<Finished> run = local.Run({"--version"}, ForAgent("", local.environment));
    if (run.ok() && run->exit_code == 0) {
      return {{absl::StrCat(local.name, ": ", *local.program, " is ", OneLine(run->output, 80))}};
    }
    return {local.Fault(absl::StrCat(*local.program, " --version fails: ",
                                     run.ok() ? absl::StrCat("code ", run->exit_code, " ",
                                                             OneLine(run->errors, 200))
                                              : std::string(run.status().message())),
                        fix)};
  });
}

Diagnoses DiagnoseLogins(const Patient& patient) {
  return ForEach(LocalAgents(patient), [&patient](const LocalAgent& local) -> Diagnoses {
    if (!local.program.ok()) return {};
    const absl::StatusOr<std::string> how = AskLogin(local, *patient.config);
    if (!how.ok())
      return {local.Fault(how.status().message(),
                          "run its status command by hand to see why, or update it")};
    if (how->empty())
      return {local.Fault("it has no login or key for " + local.provider,
                          HowToAuthenticate(local.agent))};
    return {{absl::StrCat(local.name, " ", *how, "; no provider was asked")}};
  });
}

Diagnoses DiagnoseProxies(const Patient& patient) {
  Diagnoses found = ForEach(LocalAgents(patient), [&patient](const LocalAgent& local) -> Diagnoses {
    if (!local.program.ok()) return {};
    const ModelRoute route = local.Route(*patient.config);
    const std::string proxy =
        route.proxy_in_use.empty() ? FindListeningProxy(route) : route.proxy_in_use;
    Diagnoses signs;
    if (!proxy.empty()) {
      signs.push_back(
          local.Fault(proxy,
                      "take that proxy out of its settings or variables; until then no path of "
                      "perch's applies, and a session with Memory or Context is BLOCKED"));
    }
    for (const std::string& warning : route.warnings) {
      if (warning != proxy)
        signs.push_back(Diagnosis::Note(absl::StrCat(local.name, ": ", warning)));
    }
    return signs;
  });
  if (found.empty()) found.push_back({"none is wired into an agent"});
  return found;
}

Diagnoses DiagnoseSources(const Patient& patient) {
  return ForEach(patient.config->knowledge, [&patient](const KnowledgeConfig::value_type& source) {
    return Diagnoses{DiagnoseSource(patient, source.first, source.second)};
  });
}

}  // namespace perch
