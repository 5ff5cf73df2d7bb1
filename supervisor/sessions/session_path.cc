#include "supervisor/sessions/session_path.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/credentials.h"
#include "base/text.h"
#include "executors/keeper/user_message.h"
#include "perch/gateway/v1/gateway.pb.h"
#include "policy/environment.h"
#include "policy/knowledge_choice.h"
#include "policy/path_choice.h"
#include "routing/canary/assignment.h"
#include "routing/gateway/gateway_files.h"
#include "supervisor/canary/canary_store.h"
#include "supervisor/sessions/session_knowledge.h"

namespace perch {
namespace {

using store::v1::SessionRecord;
// By API.
using Routes = std::map<std::string, ModelRoute>;

// Both proxies listen here unless told otherwise.
constexpr absl::string_view kUsualProxyPort = ":8787";

std::string Shown(absl::string_view text) { return MaskCredentials(OneLine(text, 1000)); }

absl::StatusOr<Routes> FindRoutes(const ExecutorSite& site, const SessionRecord& record,
                                  const std::map<std::string, std::string>& urls) {
  PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(record.user()));
  const v1::SessionSpec& spec = record.session().spec();
  Routes routes;
  if (site.agent) {
    ModelRoute route =
        FindAgentRoute(*site.agent, spec.agent(), site.directory, site.environment, urls);
    routes[route.api] = route;
  } else {
    for (const char* api : {"anthropic", "openai"}) {
      routes[api] = FindCommandRoute(api, site.environment, urls);
    }
  }
  return routes;
}

Pairing PairingOf(const Routes& routes) {
  Pairing pairing;
  for (const auto& [api, route] : routes) {
    if (pairing.obstacle.empty()) pairing.obstacle = Shown(route.obstacle);
    if (pairing.proxy_in_use.empty()) pairing.proxy_in_use = Shown(route.proxy_in_use);
  }
  return pairing;
}

void AddWarning(const std::string& warning, v1::Session& session) {
  if (std::ranges::count(session.warnings(), warning) == 0) session.add_warnings(warning);
}

gateway::v1::Upstream UpstreamOf(const std::string& api, const ModelRoute& route) {
  gateway::v1::Upstream upstream;
  upstream.set_api_url(route.api_url);
  upstream.set_may_be_proxy(route.url_is_users ||
                            absl::StrContains(route.api_url, kUsualProxyPort));
  if (!route.api_url.empty()) return upstream;
  upstream.set_api_url(absl::StrCat("https://api.", api, ".com/v1"));
  if (api == "openai") upstream.set_chatgpt_url("https://chatgpt.com/backend-api/codex");
  return upstream;
}

gateway::v1::Proxy ProxyOf(v1::Path path, const PathsConfig& paths, const Home& home) {
  const ProxyConfig& config = paths.Of(path);
  gateway::v1::Proxy proxy;
  proxy.set_path(path);
  for (const auto& [pin, target] : {std::pair(&config.program, proxy.mutable_program()),
                                    std::pair(&paths.caveman_mcp, proxy.mutable_helper())}) {
    target->set_binary(pin->binary);
    target->set_sha256(pin->sha256);
  }
  proxy.set_expose_retrieval(config.expose_retrieval);
  proxy.set_allow_one_sided(paths.allow_one_sided);
  proxy.set_mode(paths.headroom_mode);
  proxy.set_start_timeout_ms(absl::ToInt64Milliseconds(config.start_timeout));
  proxy.set_hang_timeout_ms(absl::ToInt64Milliseconds(config.hang_timeout));
  proxy.set_cache_directory(home.pin_cache());
  return proxy;
}

gateway::v1::Plan GatewayPlan(const Services& services, const PathsConfig& paths,
                              const SessionRecord& record, const Routes& routes) {
  const v1::Session& session = record.session();
  gateway::v1::Plan plan;
  plan.set_format_version(kGatewayFormatVersion);
  plan.set_directory(services.DirectoryOf(session.id()).path());
  plan.set_closes_lease(session.chat_id().empty());
  plan.set_lease_directory(
      LeaseDirectory(services.home, plan.closes_lease() ? session.id() : session.chat_id()));
  for (const auto& [api, route] : routes) {
    if (!route.api.empty()) (*plan.mutable_upstreams())[api] = UpstreamOf(api, route);
  }
  if (session.path() != v1::PATH_DIRECT) {
    *plan.mutable_proxy() = ProxyOf(session.path(), paths, services.home);
  }
  if (record.has_user()) plan.set_executor_uid(record.user().uid());
  plan.set_forbids_proxies(!session.purposes().empty());
  plan.set_shrinks_tools(session.style().shrinks_tools());
  plan.set_agent(session.spec().agent().name());
  plan.mutable_exact_tools()->Assign(paths.exact_tools.begin(), paths.exact_tools.end());
  const double limit = record.limits().spend_usd();
  if (limit > 0) plan.set_spend_limit_micros(std::max<int64_t>(1, ToMicros(limit)));
  for (const auto& [model, price] : services.config().prices) {
    gateway::v1::Price& target = (*plan.mutable_prices())[model];
    target.set_input(price.input);
    target.set_cache_read(price.cache_read);
    target.set_cache_write(price.cache_write);
    target.set_output(price.output);
  }
  return plan;
}

keeper::v1::Step GatewayStep(const Services& services, const ExecutorSite& site,
                             const std::string& session_id, gateway::v1::Plan plan) {
  if (plan.has_proxy()) {
    for (std::string& key : ProviderKeys(site.environment)) plan.add_secrets(std::move(key));
  }
  // It reaches the provider as the executor would have.
  Environment environment = ServiceVariables(services.environment);
  for (const auto& [name, value] : NetworkVariables(environment)) environment.erase(name);
  environment.merge(NetworkVariables(site.environment));
  environment[kSessionIdVariable] = session_id;
  keeper::v1::Step step;
  step.set_program(JoinPath(ParentOf(services.keeper_program), "perch-gateway"));
  for (std::string& entry : ToEntries(environment)) step.add_environment(std::move(entry));
  // It runs as the daemon's user, which may have no way into another's directory.
  step.set_directory(plan.has_executor_uid() ? "/" : site.directory);
  step.set_input(plan.SerializeAsString());
  return step;
}

Outcome Block(const PathFault& fault, absl::string_view why, v1::Session& session) {
  session.set_path_reason(fault.reason);
  session.set_path_detail(fault.detail);
  session.clear_path();
  return {v1::EXIT_REASON_PATH_UNAVAILABLE, absl::StrCat(why, ": ", fault.detail)};
}

// Decides alike for every arm, or the arms would be left with different kinds of session.
void CheckArm(const Services& services, const Pairing& pairing, v1::Session& session) {
  v1::Assignment& assignment = *session.mutable_assignment();
  assignment.set_excluded(!pairing.obstacle.empty() || !pairing.proxy_in_use.empty() ||
                          pairing.chatgpt_login);
  if (assignment.strayed()) return;
  const auto record =
      CanaryStore(*services.database).Load(session.tenant(), assignment.canary_id());
  if (!record.ok() || (*record && FindHalt((*record)->canary(), assignment.arm()) != nullptr)) {
    FallBack({v1::PATH_REASON_ARM_HALTED, "its arm of the canary takes no more sessions"}, session);
  }
}

// Also notes which of the session's sources are down.
std::optional<Outcome> FindRefusal(const Pairing& pairing, bool routes_model,
                                   const std::optional<keeper::v1::Gateway>& gateway,
                                   v1::Session& session) {
  if (HasFallenBack(session) && session.spec().forbid_fallback()) {
    return Block({session.path_reason(), session.path_detail()},
                 "its proxy cannot be used, and the request forbids fallback", session);
  }
  const bool found_proxy = gateway && gateway->fault() == v1::PATH_REASON_ALREADY_PROXIED;
  if (!session.purposes().empty() && (found_proxy || !pairing.proxy_in_use.empty())) {
    return Block({v1::PATH_REASON_ALREADY_PROXIED,
                  found_proxy ? Shown(gateway->fault_detail()) : pairing.proxy_in_use},
                 "Memory and Context may not go through a compression proxy", session);
  }
  if (routes_model && !pairing.obstacle.empty()) {
    return Block({v1::PATH_REASON_UNSUPPORTED_PAIRING, pairing.obstacle},
                 "its spend limit cannot be enforced", session);
  }
  if (!gateway) return std::nullopt;
  if (gateway->url().empty() && (routes_model || !session.purposes().empty())) {
    return Block({gateway->fault(), Shown(gateway->fault_detail())}, "it needs a gateway", session);
  }
  for (v1::KnowledgeSource& source : *session.mutable_knowledge()) {
    source.clear_fault();
    const auto fault = gateway->source_faults().find(source.name());
    if (fault == gateway->source_faults().end()) continue;
    source.mutable_fault()->set_kind(fault->second.kind());
    source.mutable_fault()->set_detail(Shown(fault->second.detail()));
  }
  const v1::KnowledgeSource* down = FindBlockingSource(session);
  session.set_degraded(down == nullptr &&
                       std::ranges::any_of(session.knowledge(), &v1::KnowledgeSource::has_fault));
  if (down == nullptr) return std::nullopt;
  return Outcome{
      v1::EXIT_REASON_SOURCE_UNAVAILABLE,
      absl::StrCat("the required source ", down->name(), " is down: ", down->fault().detail())};
}

}  // namespace

void NoteGatewayFault(const keeper::v1::Gateway& gateway, v1::Session& session) {
  if (gateway.fault() == v1::PATH_REASON_UNSPECIFIED) return;
  const std::string detail = Shown(gateway.fault_detail());
  if (gateway.fault() == v1::PATH_REASON_ALREADY_PROXIED && session.warnings().empty()) {
    session.add_warnings(detail);
  }
  FallBack({gateway.fault(), detail}, session);
}

absl::StatusOr<PathPlan> PlanPath(Services& services, const ExecutorSite& site,
                                  const std::optional<keeper::v1::Gateway>& gateway,
                                  SessionRecord& record) {
  v1::Session& session = *record.mutable_session();
  const bool has_spend_limit = record.limits().spend_usd() > 0;
  const bool holds_knowledge = !session.purposes().empty();
  // Most commands have no model, and their launch is kept quick.
  if (!site.agent && !has_spend_limit && !holds_knowledge && !session.has_assignment() &&
      session.assigned_path() == v1::PATH_DIRECT)
    return PathPlan();

  // A command whose model has no gateway goes by its own variables alone.
  const bool takes_our_urls = site.agent || has_spend_limit || !holds_knowledge;
  PERCH_ASSIGN_OR_RETURN(const Routes routes,
                         FindRoutes(site, record,
                                    takes_our_urls ? services.config().provider_urls
                                                   : std::map<std::string, std::string>()));
  PathPlan plan{.route = routes.begin()->second};
  for (const auto& [api, route] : routes) {
    for (const std::string& warning : route.warnings) AddWarning(Shown(warning), session);
  }
  Pairing pairing = PairingOf(routes);
  PathsConfig paths = services.config().paths;
  const bool is_in_canary = session.has_assignment() && !holds_knowledge;
  if (!gateway && (is_in_canary || session.path() != v1::PATH_DIRECT)) {
    paths = services.CurrentPaths();
    if (site.agent && (is_in_canary || !CheckPairing(session.path(), paths, pairing))) {
      PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(record.user()));
      pairing.chatgpt_login =
          UsesChatGptLogin(*site.agent, site.program, plan.route, site.environment);
    }
    // Only a proxy that may need the network is told how to reach it.
    paths.allow_one_sided &=
        (!is_in_canary || session.assignment().strayed()) && (pairing.chatgpt_login || !site.agent);
    if (is_in_canary) CheckArm(services, pairing, session);
    if (session.path() != v1::PATH_DIRECT) {
      if (const auto fault = CheckPairing(session.path(), paths, pairing))
        FallBack(*fault, session);
    }
  }

  // Without its gateway a canary's session still runs, at an unknown cost.
  const bool is_measured =
      is_in_canary && !session.assignment().excluded() && (!gateway || !gateway->url().empty());
  const bool may_shrink = site.agent && services.config().style.shrink_tools;
  const bool shrinks =
      may_shrink && pairing.obstacle.empty() && (!gateway || !gateway->url().empty());
  if (may_shrink && !shrinks)
    AddWarning("its tools' descriptions stay as they are, since no gateway can serve it", session);
  if (site.agent) session.mutable_style()->set_shrinks_tools(shrinks);
  plan.routes_model =
      session.path() != v1::PATH_DIRECT || has_spend_limit || is_measured || shrinks;
  plan.refusal = FindRefusal(pairing, plan.routes_model, gateway, session);
  // Only a gateway asks an upstream whether it is a proxy.
  const bool must_ask = holds_knowledge && std::ranges::any_of(routes, [](const auto& entry) {
                          return UpstreamOf(entry.first, entry.second).may_be_proxy();
                        });
  if (!plan.refusal && !gateway &&
      (plan.routes_model || must_ask || !session.knowledge().empty())) {
    gateway::v1::Plan task = GatewayPlan(services, paths, record, routes);
    PlanSources(services, session, site.source_tokens, NetworkVariables(site.environment), task);
    plan.gateway_step = GatewayStep(services, site, session.id(), std::move(task));
  }
  return plan;
}

}  // namespace perch
