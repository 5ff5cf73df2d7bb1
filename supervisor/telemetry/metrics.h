// Every metric of the daemon. docs/metrics.md says what each means.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "perch/v1/canary_report.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "perch/v1/session.pb.h"
#include "supervisor/telemetry/family.h"

namespace perch {

// No daemon has more series than this, counting each bucket, sum and count of a histogram.
inline constexpr size_t kMaxSeries = 1000;

enum class ExecutorKind { kClaude, kCodex, kOpenCode, kCommand };
enum class TokenBucket { kInput, kCacheRead, kCacheWrite, kOutput };
enum class PinnedProgram { kHeadroom, kCaveman, kProjector };
enum class DigestResult { kMatch, kMismatch };
enum class ProxySide { kBefore, kAfter };
enum class CanaryDesign { kLive, kBench };
// A group of gauges that a scrape reads together.
enum class GaugeGroup { kQueue, kStore, kCanaries, kVerdicts };
enum class RpcResult { kOk, kRefused, kFailed };
// A place in the list of the public API's methods.
enum class RpcMethod {};
// The number of an absl::StatusCode.
enum class RpcCode {};

ExecutorKind KindOf(const v1::SessionSpec& spec);
// `path` is such as "/perch.v1.SessionService/GetSession".
std::optional<RpcMethod> FindRpcMethod(absl::string_view path);

// Safe to use from any thread.
struct Metrics {
  Metrics();

  void CountAdmission(const v1::Session& session, absl::Time now);
  // `admitted` is absent if an earlier daemon admitted it.
  void CountLaunch(const v1::Session& session, std::optional<absl::Time> admitted);
  // Once, when its result is durable.
  void CountEnd(const v1::Session& session, absl::Time now);
  void CountCall(RpcMethod method, absl::StatusCode code);

  MetricRegistry registry;

  Counter<ExecutorKind> sessions_accepted;
  Gauge<ExecutorKind, v1::Path, v1::SessionState> sessions_active;
  Counter<ExecutorKind, v1::Path, v1::SessionState> sessions_ended;
  Counter<ExecutorKind, v1::ExitReason> session_exits;
  // A counter cannot show an event that comes before a daemon's first scrape. These two can.
  Gauge<> last_lost_session;
  Gauge<> last_violation;

  Gauge<v1::QueueMode> queue_mode;
  Gauge<> queue_max_running;
  Gauge<v1::QueueReason> queue_depth;
  Gauge<v1::QueueReason> queue_oldest_age;
  Histogram<> queue_wait;
  Histogram<v1::Path> launch_latency;

  Counter<v1::Path> proxy_attempts;
  Counter<v1::Path, v1::PathReason> fallbacks;
  Counter<v1::PathReason> bypasses;
  Counter<v1::Path, v1::ExitReason> violations;
  Counter<PinnedProgram, DigestResult> digest_checks;
  Counter<v1::Path, v1::ProxyEffect> proxy_effects;
  Counter<v1::Path> gateway_requests;
  Counter<v1::Path> bypassed_requests;
  Counter<v1::Path, ProxySide> request_bytes;
  Histogram<v1::Path> proxy_latency;

  Counter<ExecutorKind> stored_bytes;
  Counter<ExecutorKind> projected_bytes;
  Histogram<> projection_ratio;
  Counter<ExecutorKind, v1::Path, TokenBucket, v1::UsageBasis> tokens;
  Counter<ExecutorKind, v1::Path> cost;
  Counter<v1::CostBasis> charged;

  Gauge<CanaryDesign> canaries;
  Gauge<CanaryDesign, v1::HaltReason> halted_arms;
  Gauge<CanaryDesign, v1::Path> canary_units;
  Gauge<CanaryDesign, v1::Path, v1::CanaryVerdict> canary_verdicts;

  Gauge<> store_writable;
  Gauge<> store_bytes;
  Gauge<> store_quota_ratio;
  Gauge<> disk_free;
  Gauge<> disk_size;

  Counter<RpcMethod, RpcResult> rpc_calls;
  Counter<RpcCode> rpc_errors;
  Gauge<GaugeGroup> last_read;
};

// The ones that /metrics serves.
Metrics& DaemonMetrics();

}  // namespace perch
