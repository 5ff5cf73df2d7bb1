#include "supervisor/sessions/session_knowledge.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/ids.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/environment.h"
#include "policy/knowledge_choice.h"
#include "routing/gateway/gateway_files.h"
#include "routing/knowledge/call_log.h"
#include "routing/knowledge/source_fault.h"
#include "routing/knowledge/source_keeper.h"

namespace perch {
namespace {

constexpr int kMaxListedCalls = 1000;

absl::Status PlanSource(Services& services, const std::string& tenant, const Environment& tokens,
                        const Environment& network, gateway::v1::Source& source) {
  const KnowledgeConfig& sources = services.config().knowledge;
  const auto found = sources.find(source.about().name());
  if (found == sources.end() || !found->second.tenants.contains(tenant) ||
      found->second.about.purpose() != source.about().purpose()) {
    return absl::NotFoundError("the config no longer has it, for that tenant and purpose");
  }
  const SourceConfig& config = found->second;
  source.set_priority(config.priority);
  source.set_primary(IsPrimary(config, sources));
  source.mutable_reads()->Assign(config.reads.begin(), config.reads.end());
  source.set_timeout_ms(absl::ToInt64Milliseconds(config.timeout));
  source.set_max_result_bytes(config.max_result);

  const std::string& variable = config.token_variable;
  const std::string token =
      ValueOf(tokens.contains(variable) ? tokens : services.environment, variable);
  if (!variable.empty() && token.empty()) {
    return absl::NotFoundError(absl::StrCat("its token_env, ", variable,
                                            ", is not set for this request or for `perch serve`"));
  }
  if (config.url.empty()) {
    PERCH_ASSIGN_OR_RETURN(const KeptServer kept,
                           KeepServer(services.home, ParentOf(services.keeper_program),
                                      services.environment, config, token));
    source.set_keeper_directory(kept.directory);
    if (kept.started != 0)
      services.loop.Post([&services, kept] { services.loop.Reap(kept.started); });
  } else if (!token.empty() && !tokens.contains(variable) &&
             network != NetworkVariables(services.environment)) {
    return absl::PermissionDeniedError(
        "its token is the daemon's, and the request names other forward proxies or authorities");
  } else {
    source.set_url(config.url);
    source.set_token(token);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<KeptServer> KeepServer(const Home& home, const std::string& programs,
                                      const Environment& environment, const SourceConfig& config,
                                      const std::string& token) {
  Environment own = config.environment;
  // One process for each command with its variables, under whatever name it is configured.
  std::string identity;
  for (const auto& parts : {config.command, ToEntries(own)}) {
    for (const std::string& part : parts) absl::StrAppend(&identity, part.size(), ":", part);
  }
  if (!token.empty()) own[config.token_variable] = token;
  own.merge(BasicVariables(environment));

  gateway::v1::SourceKeeperPlan plan;
  plan.set_protocol_version(kSourceProtocolVersion);
  plan.set_directory(ParentOf(home.config_file));
  plan.mutable_argv()->Assign(config.command.begin(), config.command.end());
  PERCH_ASSIGN_OR_RETURN(*plan.mutable_argv(0),
                         FindProgram(config.command[0], ValueOf(own, "PATH"), plan.directory()));
  for (std::string& entry : ToEntries(own)) plan.add_environment(std::move(entry));
  plan.set_timeout_ms(absl::ToInt64Milliseconds(config.timeout));
  plan.set_idle_ms(absl::ToInt64Milliseconds(config.idle_timeout));

  KeptServer kept{JoinPath(home.sources(), DerivedId(identity))};
  PERCH_ASSIGN_OR_RETURN(
      kept.started,
      EnsureSourceKeeper(JoinPath(programs, "perch-source-keeper"), ServiceVariables(environment),
                         kept.directory, DerivedId(kept.directory + token), plan));
  return kept;
}

Environment TakeSourceTokens(const KnowledgeConfig& config, Environment& environment) {
  Environment tokens;
  for (const auto& [name, source] : config)
    tokens.insert(environment.extract(source.token_variable));
  return tokens;
}

void PlanSources(Services& services, const v1::Session& session, const Environment& tokens,
                 const Environment& network, gateway::v1::Plan& plan) {
  for (const v1::KnowledgeSource& about : session.knowledge()) {
    gateway::v1::Source& source = *plan.add_sources();
    *source.mutable_about() = about;
    source.mutable_about()->clear_fault();
    const absl::Status planned = PlanSource(services, session.tenant(), tokens, network, source);
    if (planned.ok()) continue;
    *source.mutable_about()->mutable_fault() =
        FaultOf(absl::IsUnavailable(planned) ? planned : Misconfigured(planned.message()));
  }
}

absl::Status StoreCalls(const std::string& session_directory, Sealer& sealer,
                        v1::Session& session) {
  std::map<uint64_t, v1::KnowledgeCall> calls;
  PERCH_RETURN_IF_ERROR(
      CallLog::Read(GatewayFiles(session_directory).calls(), [&](gateway::v1::CallRecord& record) {
        v1::KnowledgeCall& call = calls[record.number()] = record.call();
        const auto source =
            std::ranges::find(session.knowledge(), call.source(), &v1::KnowledgeSource::name);
        if (call.outcome() == v1::CALL_OUTCOME_ANSWERED && source != session.knowledge().end()) {
          PERCH_ASSIGN_OR_RETURN(
              *call.mutable_result(),
              sealer.SealResult(absl::StrCat("call/", record.number()), *source, record.result()));
        }
        return absl::OkStatus();
      }));
  session.set_knowledge_call_count(calls.size());
  for (const auto& [number, call] : calls) {
    if (IsFailure(call)) session.set_degraded(true);
    const bool is_in_doubt = call.write() && call.outcome() == v1::CALL_OUTCOME_UNKNOWN;
    if (session.knowledge_calls_size() < (is_in_doubt ? 2 : 1) * kMaxListedCalls)
      *session.add_knowledge_calls() = call;
  }
  return absl::OkStatus();
}

}  // namespace perch
