#include "supervisor/telemetry/metrics.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/proto_time.h"
#include "policy/agent.h"
#include "policy/path_choice.h"
#include "supervisor/telemetry/rpc_methods.h"

namespace perch {
namespace {

using google::protobuf::MethodDescriptor;

template <typename Enum, typename... Names>
absl::string_view Pick(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<size_t>(value));
}

}  // namespace

// Outside the unnamed namespace, for Label to find them.
// NOLINTBEGIN(misc-use-anonymous-namespace)
static absl::string_view NameOf(ExecutorKind kind) {
  return Pick(kind, "claude", "codex", "opencode", "command");
}
static absl::string_view NameOf(TokenBucket bucket) {
  return Pick(bucket, "input", "cache_read", "cache_write", "output");
}
static absl::string_view NameOf(PinnedProgram program) {
  return Pick(program, "headroom", "caveman", "projector");
}
static absl::string_view NameOf(DigestResult result) { return Pick(result, "match", "mismatch"); }
static absl::string_view NameOf(ProxySide side) { return Pick(side, "before", "after"); }
static absl::string_view NameOf(CanaryDesign design) { return Pick(design, "live", "bench"); }
static absl::string_view NameOf(GaugeGroup group) {
  return Pick(group, "queue", "store", "canaries", "verdicts");
}
static absl::string_view NameOf(RpcResult result) {
  return Pick(result, "ok", "refused", "failed");
}
static absl::string_view NameOf(RpcMethod method) {
  return RpcMethods().at(static_cast<size_t>(method))->name();
}
static std::string NameOf(RpcCode code) {
  return absl::AsciiStrToLower(absl::StatusCodeToString(static_cast<absl::StatusCode>(code)));
}
// NOLINTEND(misc-use-anonymous-namespace)

namespace {

// Both ends count.
template <typename Enum>
std::vector<Enum> Between(Enum first, Enum last) {
  std::vector<Enum> values;
  for (int number = static_cast<int>(first); number <= static_cast<int>(last); ++number) {
    values.push_back(static_cast<Enum>(number));
  }
  return values;
}

template <typename Enum>
Label<Enum> UpTo(Literal name, Enum last) {
  return {name, Between(Enum{}, last)};
}

// All of a protobuf enum's values but UNSPECIFIED, so that a new one gets its series.
template <typename Enum>
Label<Enum> Specified(Literal name) {
  const auto& type = *google::protobuf::GetEnumDescriptor<Enum>();
  std::vector<Enum> values;
  for (int index = 1; index < type.value_count(); ++index) {
    values.push_back(static_cast<Enum>(type.value(index)->number()));
  }
  return {name, values};
}

Label<ExecutorKind> Agents() { return UpTo("agent", ExecutorKind::kCommand); }
Label<CanaryDesign> Designs() { return UpTo("design", CanaryDesign::kBench); }
Label<v1::QueueReason> QueueReasons() { return UpTo("reason", v1::QueueReason_MAX); }
Label<v1::Path> Paths() { return {"path", Between(v1::PATH_DIRECT, v1::PATH_CAVEMAN)}; }
Label<v1::Path> Proxies() { return {"path", Between(v1::PATH_HEADROOM, v1::PATH_CAVEMAN)}; }

Label<v1::PathReason> FallbackReasons() {
  std::vector<v1::PathReason> reasons =
      Between(v1::PATH_REASON_PROXY_UNAVAILABLE, v1::PATH_REASON_GATEWAY_UNAVAILABLE);
  reasons.push_back(v1::PATH_REASON_ARM_HALTED);
  return {"reason", reasons};
}

std::vector<v1::ExitReason> ViolationReasons() {
  return Between(v1::EXIT_REASON_VIOLATION_CREDENTIAL_CHANGED,
                 v1::EXIT_REASON_VIOLATION_RESPONSE_ALTERED);
}

// Clocks can be set back, and a histogram's sum must not fall.
double Seconds(absl::Duration duration) { return std::max(0.0, absl::ToDoubleSeconds(duration)); }

void CountRoute(const v1::Session& session, Metrics& metrics) {
  const v1::Path assigned = session.assigned_path();
  metrics.bypasses.Add(1, session.path_reason());
  const bool fell_back = session.path() == v1::PATH_DIRECT && HasFallenBack(session);
  if (fell_back) metrics.fallbacks.Add(1, assigned, session.path_reason());
  if (fell_back || (session.launched() && session.path() == assigned)) {
    metrics.proxy_attempts.Add(1, assigned);
  }
}

void CountDigestChecks(const v1::Session& session, Metrics& metrics) {
  const PinnedProgram proxy = session.assigned_path() == v1::PATH_HEADROOM
                                  ? PinnedProgram::kHeadroom
                                  : PinnedProgram::kCaveman;
  if (session.path_reason() == v1::PATH_REASON_DIGEST_MISMATCH) {
    metrics.digest_checks.Add(1, proxy, DigestResult::kMismatch);
  } else if (!session.traffic().proxy_sha256().empty()) {
    metrics.digest_checks.Add(1, proxy, DigestResult::kMatch);
  }
  if (session.projection().projector_fault() == v1::PROJECTOR_FAULT_DIGEST_MISMATCH) {
    metrics.digest_checks.Add(1, PinnedProgram::kProjector, DigestResult::kMismatch);
  } else if (session.projection().projector() == v1::PROJECTOR_KIND_CAVEMAN) {
    metrics.digest_checks.Add(1, PinnedProgram::kProjector, DigestResult::kMatch);
  }
}

void CountTraffic(const v1::Session& session, absl::Time now, Metrics& metrics) {
  const v1::Traffic& traffic = session.traffic();
  const v1::Path path = session.path();
  // Either can be there without the other.
  const v1::ExitReason reason =
      traffic.has_violation() ? traffic.violation().reason() : session.exit_reason();
  if (traffic.has_violation() || std::ranges::count(ViolationReasons(), reason) > 0) {
    metrics.violations.Add(1, path, reason);
    metrics.last_violation.Set(Seconds(now - absl::UnixEpoch()));
  }
  const auto requests = static_cast<double>(traffic.requests());
  metrics.proxy_effects.Add(1, path, traffic.effect());
  metrics.gateway_requests.Add(requests, path);
  metrics.bypassed_requests.Add(static_cast<double>(traffic.bypassed_requests()), path);
  metrics.request_bytes.Add(static_cast<double>(traffic.bytes_before()), path, ProxySide::kBefore);
  metrics.request_bytes.Add(static_cast<double>(traffic.bytes_after()), path, ProxySide::kAfter);
  if (requests > 0) {
    metrics.proxy_latency.Observe(Seconds(FromProto(traffic.added_latency())) / requests, path);
  }
}

void CountOutput(const v1::Session& session, Metrics& metrics) {
  const auto stored = static_cast<double>(session.stdout().size() + session.stderr().size());
  if (stored == 0) return;
  const auto projected = static_cast<double>(session.projection().text().size());
  metrics.stored_bytes.Add(stored, KindOf(session.spec()));
  metrics.projected_bytes.Add(projected, KindOf(session.spec()));
  metrics.projection_ratio.Observe(projected / stored);
}

void CountSpend(const v1::Session& session, Metrics& metrics) {
  const ExecutorKind agent = KindOf(session.spec());
  const v1::Usage& usage = session.usage();
  for (const auto& [bucket, count] : {std::pair(TokenBucket::kInput, usage.input_tokens()),
                                      {TokenBucket::kCacheRead, usage.cache_read_tokens()},
                                      {TokenBucket::kCacheWrite, usage.cache_write_tokens()},
                                      {TokenBucket::kOutput, usage.output_tokens()}}) {
    metrics.tokens.Add(static_cast<double>(count), agent, session.path(), bucket, usage.basis());
  }
  metrics.cost.Add(session.cost().usd(), agent, session.path());
  metrics.charged.Add(session.cost().charged_usd(), session.cost().basis());
}

RpcResult ResultOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk:
      return RpcResult::kOk;
    case absl::StatusCode::kUnknown:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDataLoss:
      return RpcResult::kFailed;
    default:
      return RpcResult::kRefused;
  }
}

}  // namespace

ExecutorKind KindOf(const v1::SessionSpec& spec) {
  const std::optional<Agent> agent = FindAgent(spec.agent().name());
  if (!agent) return ExecutorKind::kCommand;
  switch (*agent) {
    case Agent::kClaude:
      return ExecutorKind::kClaude;
    case Agent::kCodex:
      return ExecutorKind::kCodex;
    case Agent::kOpenCode:
      return ExecutorKind::kOpenCode;
  }
  return ExecutorKind::kCommand;
}

std::optional<RpcMethod> FindRpcMethod(absl::string_view path) {
  static const auto* const kByPath = [] {
    auto* by_path = new std::map<std::string, RpcMethod, std::less<>>;
    for (const MethodDescriptor* method : RpcMethods()) {
      by_path->emplace(absl::StrCat("/", method->service()->full_name(), "/", method->name()),
                       static_cast<RpcMethod>(by_path->size()));
    }
    return by_path;
  }();
  const auto found = kByPath->find(path);
  return found == kByPath->end() ? std::nullopt : std::optional(found->second);
}

Metrics::Metrics()
    : sessions_accepted(registry, "perch_sessions_accepted_total", "Sessions that were queued.",
                        Agents()),
      sessions_active(registry, "perch_sessions_active", "Sessions that have not ended.", Agents(),
                      Paths(),
                      {"state", Between(v1::SESSION_STATE_QUEUED, v1::SESSION_STATE_RUNNING)}),
      sessions_ended(registry, "perch_sessions_ended_total", "Sessions that ended, by their state.",
                     Agents(), UpTo("path", v1::PATH_CAVEMAN),
                     {"state", Between(v1::SESSION_STATE_SUCCEEDED, v1::SESSION_STATE_LOST)}),
      session_exits(registry, "perch_session_exits_total", "Sessions that ended, by their reason.",
                    Agents(), Specified<v1::ExitReason>("reason")),
      last_lost_session(registry, "perch_last_lost_session_timestamp_seconds",
                        "When this daemon last recorded a lost session, or 0."),
      last_violation(registry, "perch_last_violation_timestamp_seconds",
                     "When this daemon last recorded a violation, or 0."),
      queue_mode(registry, "perch_queue_mode", "1 for the mode that the queue is in.",
                 Specified<v1::QueueMode>("mode")),
      queue_max_running(registry, "perch_queue_max_running", "The limit on running sessions."),
      queue_depth(registry, "perch_queue_depth", "Queued sessions, by what they wait for.",
                  QueueReasons()),
      queue_oldest_age(registry, "perch_queue_oldest_age_seconds",
                       "The age of the oldest queued session, or 0.", QueueReasons()),
      queue_wait(registry, "perch_queue_wait_seconds", "From a session's arrival to its admission.",
                 {0.01, 0.1, 1, 10, 30, 60, 300, 900, 3600, 14400}),
      launch_latency(registry, "perch_launch_latency_seconds",
                     "From a session's admission to its executor's launch.",
                     {0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120}, Paths()),
      proxy_attempts(registry, "perch_proxy_attempts_total",
                     "Sessions that ran through their proxy or fell back from it.", Proxies()),
      fallbacks(registry, "perch_fallbacks_total", "Sessions whose proxy gave way to Direct.",
                Proxies(), FallbackReasons()),
      bypasses(registry, "perch_bypasses_total", "Sessions that Memory or Context kept on Direct.",
               {"reason", {v1::PATH_REASON_KNOWLEDGE_SELECTED, v1::PATH_REASON_KNOWLEDGE_IN_CHAT}}),
      violations(registry, "perch_violations_total",
                 "Sessions in which a proxy changed what it must not.", Proxies(),
                 {"reason", ViolationReasons()}),
      digest_checks(registry, "perch_digest_checks_total",
                    "Sessions in which a pinned program ran, or was refused for its digest.",
                    UpTo("program", PinnedProgram::kProjector),
                    UpTo("result", DigestResult::kMismatch)),
      proxy_effects(registry, "perch_proxy_effects_total",
                    "Proxied sessions, by what the proxy did to their requests.", Proxies(),
                    Specified<v1::ProxyEffect>("effect")),
      gateway_requests(registry, "perch_gateway_requests_total",
                       "Requests for a model's reply that gateways saw.", Paths()),
      bypassed_requests(registry, "perch_bypassed_requests_total",
                        "Requests that went round the proxy, as they could not be shielded.",
                        Proxies()),
      request_bytes(registry, "perch_request_bytes_total",
                    "The bodies of requests, before and after the proxy.", Proxies(),
                    UpTo("side", ProxySide::kAfter)),
      proxy_latency(registry, "perch_proxy_latency_seconds",
                    "What gateway and proxy added to a request, as each session's mean.",
                    {0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10}, Paths()),
      stored_bytes(registry, "perch_output_stored_bytes_total",
                   "The stdout and stderr of sessions, before compression.", Agents()),
      projected_bytes(registry, "perch_output_projected_bytes_total",
                      "The projections of sessions that had output.", Agents()),
      projection_ratio(registry, "perch_projection_ratio",
                       "A session's projected bytes over its stored bytes.",
                       {0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 1}),
      tokens(registry, "perch_tokens_total", "Tokens, in four disjoint buckets.", Agents(), Paths(),
             UpTo("bucket", TokenBucket::kOutput), Specified<v1::UsageBasis>("basis")),
      cost(registry, "perch_cost_usd_total", "Reported tokens at the configured prices.", Agents(),
           Paths()),
      charged(registry, "perch_charged_usd_total",
              "What budgets were charged, also for sessions of unknown cost.",
              Specified<v1::CostBasis>("basis")),
      canaries(registry, "perch_canaries", "Current canaries.", Designs()),
      halted_arms(registry, "perch_canary_halted_arms", "Halted arms of current canaries.",
                  Designs(), Specified<v1::HaltReason>("reason")),
      canary_units(registry, "perch_canary_units", "Units that count, in current canaries.",
                   Designs(), Paths()),
      canary_verdicts(registry, "perch_canary_verdicts",
                      "Arms of current canaries that have this verdict.", Designs(), Paths(),
                      Specified<v1::CanaryVerdict>("verdict")),
      store_writable(registry, "perch_store_writable", "1 if the store takes new work."),
      store_bytes(registry, "perch_store_artifact_bytes", "What all tenants' artifacts take."),
      store_quota_ratio(registry, "perch_store_quota_used_ratio",
                        "The largest share of its quota that any tenant uses, or 0."),
      disk_free(registry, "perch_store_disk_free_bytes", "What is free on the store's disk."),
      disk_size(registry, "perch_store_disk_size_bytes", "The size of the store's disk."),
      rpc_calls(registry, "perch_rpc_calls_total", "Finished calls of the API.",
                UpTo("method", static_cast<RpcMethod>(RpcMethods().size() - 1)),
                UpTo("result", RpcResult::kFailed)),
      rpc_errors(registry, "perch_rpc_errors_total", "Calls of the API that did not end OK.",
                 {"code", Between(static_cast<RpcCode>(absl::StatusCode::kCancelled),
                                  static_cast<RpcCode>(absl::StatusCode::kUnauthenticated))}),
      last_read(registry, "perch_gauges_read_timestamp_seconds",
                "When a group of gauges was last read without an error, or 0.",
                UpTo("group", GaugeGroup::kVerdicts)) {}

void Metrics::CountAdmission(const v1::Session& session, absl::Time now) {
  queue_wait.Observe(Seconds(now - FromProto(session.create_time())));
}

void Metrics::CountLaunch(const v1::Session& session, std::optional<absl::Time> admitted) {
  if (!admitted) return;
  launch_latency.Observe(Seconds(FromProto(session.start_time()) - *admitted), session.path());
}

void Metrics::CountEnd(const v1::Session& session, absl::Time now) {
  sessions_ended.Add(1, KindOf(session.spec()), session.path(), session.state());
  session_exits.Add(1, KindOf(session.spec()), session.exit_reason());
  if (session.state() == v1::SESSION_STATE_LOST) {
    last_lost_session.Set(Seconds(now - absl::UnixEpoch()));
  }
  CountRoute(session, *this);
  CountDigestChecks(session, *this);
  CountTraffic(session, now, *this);
  CountOutput(session, *this);
  CountSpend(session, *this);
}

void Metrics::CountCall(RpcMethod method, absl::StatusCode code) {
  rpc_calls.Add(1, method, ResultOf(code));
  rpc_errors.Add(1, static_cast<RpcCode>(code));
}

Metrics& DaemonMetrics() {
  static auto* const kMetrics = new Metrics;
  return *kMetrics;
}

}  // namespace perch
