#include "supervisor/canary/check/check.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/proto_time.h"
#include "base/sha256.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "routing/canary/canary_spec.h"
#include "routing/paths/pinned_program.h"
#include "supervisor/canary/check/checks.h"
#include "supervisor/canary/check/scratch.h"

namespace perch {
namespace {

struct NamedCheck {
  const char* name;
  absl::Status (*run)(CheckRun&);
};

constexpr std::array<NamedCheck, 9> kChecks = {{{"lifecycle", CheckLifecycle},
                                                {"cancellation", CheckCancellation},
                                                {"fallback", CheckFallback},
                                                {"no-duplicate", CheckNoDuplicate},
                                                {"knowledge", CheckKnowledge},
                                                {"telemetry", CheckTelemetry},
                                                {"shield", CheckShield},
                                                {"retrieval", CheckRetrieval},
                                                {"corpus", CheckCorpus}}};

// One layer's scratch directory and results.
class LayerRun {
 public:
  LayerRun(v1::CheckLayer layer, const CheckOptions& options, v1::CheckReport& report)
      : layer_(layer), options_(options), report_(report), root_(MakeScratchDirectory()) {}
  ~LayerRun() {
    // This fails if a directory was kept.
    if (root_.ok()) rmdir(root_->c_str());
  }

  const CheckOptions& options() const { return options_; }

  // Gives `work` a new directory, and removes that afterwards unless it returns true.
  absl::Status InDirectory(absl::FunctionRef<bool(const std::string&)> work) {
    PERCH_RETURN_IF_ERROR(root_.status());
    // Short, since a proxy may make a Unix socket in it.
    const std::string directory = JoinPath(*root_, absl::StrCat(++directories_));
    PERCH_RETURN_IF_ERROR(MakeDirectory(directory));
    return work(directory) ? absl::OkStatus() : RemoveTree(directory);
  }

  // Adds the result that `check` fills in, given a directory.
  void Run(v1::Path path, const std::string& name,
           absl::FunctionRef<void(const std::string&, v1::CheckResult&)> check) {
    if (!DeferredSignals::Check().ok()) return;
    v1::CheckResult result = NewResult(path, name);
    const absl::Time start = SteadyNow();
    const absl::Status ran = InDirectory([&](const std::string& directory) {
      check(directory, result);
      const bool keeps = options_.keep && result.status() == v1::CHECK_STATUS_FAIL &&
                         DeferredSignals::Check().ok();
      if (keeps) result.set_kept_directory(directory);
      return keeps;
    });
    if (!ran.ok() && result.status() != v1::CHECK_STATUS_FAIL) return Block(path, name, ran);
    *result.mutable_duration() = ToProto(SteadyNow() - start);
    Add(std::move(result));
  }

  void Block(v1::Path path, const std::string& name, const absl::Status& cause) {
    v1::CheckResult result = NewResult(path, name);
    result.set_status(v1::CHECK_STATUS_BLOCKED);
    result.set_detail(std::string(cause.message()));
    Add(std::move(result));
  }

  // The names of this layer's checks on `path` that ended so.
  std::vector<std::string> Those(v1::Path path, v1::CheckStatus status) const {
    std::vector<std::string> names;
    for (const v1::CheckResult& result : report_.results()) {
      if (result.layer() == layer_ && result.path() == path && result.status() == status) {
        names.push_back(result.name());
      }
    }
    return names;
  }

  // Those that failed, but for a corpus in which only perch's own projection missed a fact.
  std::vector<std::string> FailuresOfProxy(v1::Path path) const {
    std::vector<std::string> names = Those(path, v1::CHECK_STATUS_FAIL);
    for (const v1::CheckResult& result : report_.results()) {
      const v1::CorpusReport& corpus = result.corpus();
      const uint32_t others = corpus.artifact_mismatches() + corpus.exact_required_mismatches() +
                              corpus.observability_mismatches();
      if (result.layer() == layer_ && result.path() == path && corpus.semantic_mismatches() > 0 &&
          std::ranges::all_of(corpus.scenarios(), &v1::ScenarioResult::has_provider_bytes) &&
          others == 0) {
        std::erase(names, result.name());
      }
    }
    return names;
  }

  absl::Status Finish() {
    if (!has_verdict_) {
      Block(v1::PATH_UNSPECIFIED, "selection",
            absl::NotFoundError("none of the chosen checks applies to the chosen paths"));
    }
    return DeferredSignals::Check();
  }

 private:
  v1::CheckResult NewResult(v1::Path path, const std::string& name) const {
    v1::CheckResult result;
    result.set_layer(layer_);
    result.set_path(path);
    result.set_name(name);
    return result;
  }

  void Add(v1::CheckResult result) {
    if (!DeferredSignals::Check().ok()) return;
    result.set_detail(OneLine(result.detail(), 1000));
    has_verdict_ |= result.status() != v1::CHECK_STATUS_SKIPPED;
    if (report_.status() == v1::CHECK_STATUS_UNSPECIFIED) report_.set_status(v1::CHECK_STATUS_PASS);
    if (result.status() == v1::CHECK_STATUS_FAIL || (result.status() == v1::CHECK_STATUS_BLOCKED &&
                                                     report_.status() != v1::CHECK_STATUS_FAIL)) {
      report_.set_status(result.status());
    }
    if (options_.on_result) options_.on_result(result);
    *report_.add_results() = std::move(result);
  }

  // First, so that a signal waits until the rest is gone.
  const DeferredSignals signals_;
  const v1::CheckLayer layer_;
  const CheckOptions& options_;
  v1::CheckReport& report_;
  const absl::StatusOr<std::string> root_;
  int directories_ = 0;
  bool has_verdict_ = false;
};

absl::StatusOr<RigSetting> FakesOn(v1::Path path, bool needs_fake_proxy) {
  PERCH_ASSIGN_OR_RETURN(const std::string perch, OwnProgramPath());
  std::vector<std::string> names = {"perch-keeper",        "perch-gateway",
                                    "perch-source-keeper", "perch-fake-agent",
                                    "perch-fake-provider", "perch-fake-source"};
  if (needs_fake_proxy) names.emplace_back("perch-fake-proxy");
  for (const std::string& name : names) {
    PERCH_RETURN_IF_ERROR(FindProgram(JoinPath(ParentOf(perch), name), "", "/").status());
  }
  return RigSetting{.perch = perch, .path = path};
}

absl::Status VerifyPin(const std::string& name, const Pin& pin, const Home& home) {
  if (pin.binary.empty()) {
    return absl::NotFoundError(absl::StrCat(name, " is not configured: run `perch pin ", name,
                                            " BINARY`, or leave its path out with --path"));
  }
  return PinnedProgram::Load(pin.binary, pin.sha256, home.pin_cache()).status();
}

absl::StatusOr<RigSetting> ProxyOfUser(v1::Path path, const Home& home) {
  PERCH_ASSIGN_OR_RETURN(RigSetting setting, FakesOn(path, /*needs_fake_proxy=*/false));
  PERCH_ASSIGN_OR_RETURN(const Config config, LoadConfig(home.config_file));
  const ProxyConfig& proxy = config.paths.Of(path);
  const bool caveman = path == v1::PATH_CAVEMAN;
  if (!proxy.program.binary.empty()) {
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(home.pin_cache()));
  }
  PERCH_RETURN_IF_ERROR(VerifyPin(caveman ? "caveman" : "headroom", proxy.program, home));
  if (caveman && proxy.expose_retrieval) {
    PERCH_RETURN_IF_ERROR(VerifyPin("caveman-mcp", config.paths.caveman_mcp, home));
  }
  setting.pinned = config.paths;
  setting.pin_cache = home.pin_cache();
  return setting;
}

// Without a setting, each is blocked.
void RunChecks(LayerRun& layer, v1::Path path, const absl::StatusOr<RigSetting>& setting) {
  const std::vector<std::string>& only = layer.options().only;
  for (const NamedCheck& check : kChecks) {
    if (!only.empty() && std::ranges::count(only, check.name) == 0) continue;
    if (!setting.ok()) {
      layer.Block(path, check.name, setting.status());
      continue;
    }
    layer.Run(path, check.name, [&](const std::string& directory, v1::CheckResult& result) {
      Rig rig(*setting, directory);
      CheckRun run{rig, layer.options(), result};
      const absl::Status status = check.run(run);
      if (status.ok()) return;
      result.set_status(rig.started() ? v1::CHECK_STATUS_FAIL : v1::CHECK_STATUS_BLOCKED);
      result.set_detail(std::string(status.message()));
    });
  }
}

v1::CheckedProxy DescribeProxy(const RigSetting& setting) {
  const ProxyConfig& config = setting.pinned->Of(setting.path);
  v1::CheckedProxy proxy;
  proxy.set_path(setting.path);
  proxy.set_sha256(config.program.sha256);
  proxy.set_retrieval_exposed(config.expose_retrieval);
  if (setting.path == v1::PATH_CAVEMAN && config.expose_retrieval) {
    proxy.set_helper_sha256(setting.pinned->caveman_mcp.sha256);
  }
  return proxy;
}

void AddFindings(LayerRun& layer, const RigSetting& setting, v1::CheckedProxy& proxy) {
  absl::Status observed;
  observed.Update(layer.InDirectory([&](const std::string& directory) {
    Rig rig(setting, directory);
    observed = ObserveUnshielded(rig, proxy);
    return false;
  }));
  proxy.set_findings_error(OneLine(observed.message(), 1000));
}

// Empty for the built-in ones alone. Of the outputs only, since facts do not concern a proxy.
std::string DigestOfOwnScenarios(const std::vector<Scenario>& scenarios) {
  std::set<std::string> digests;
  for (const Scenario& scenario : scenarios) digests.insert(Sha256Hex(scenario.output));
  for (const Scenario& scenario : BuiltInScenarios()) digests.erase(Sha256Hex(scenario.output));
  return digests.empty() ? "" : Sha256Hex(absl::StrJoin(digests, ""));
}

void RecordResult(LayerRun& layer, Client& client, const RigSetting& setting,
                  v1::CheckedProxy& proxy) {
  const std::vector<std::string> failures = layer.FailuresOfProxy(proxy.path());
  if (failures.empty() && !layer.Those(proxy.path(), v1::CHECK_STATUS_BLOCKED).empty()) return;
  v1::RecordProxyCheckRequest request;
  v1::ProxyCheck& check = *request.mutable_check();
  check.set_path(proxy.path());
  *check.mutable_setup() = SetupOf(setting.path, *setting.pinned);
  check.set_corpus_sha256(DigestOfOwnScenarios(layer.options().scenarios));
  check.mutable_failures()->Assign(failures.begin(), failures.end());
  const absl::Status recorded = client.Call(request).status();
  proxy.set_recorded(recorded.ok());
  if (!recorded.ok()) layer.Block(proxy.path(), "record", recorded);
}

}  // namespace

std::vector<std::string> CheckNames() {
  std::vector<std::string> names;
  names.reserve(kChecks.size());
  for (const NamedCheck& check : kChecks) names.emplace_back(check.name);
  return names;
}

absl::Status RunHermeticLayer(const CheckOptions& options, v1::CheckReport& report) {
  LayerRun layer(v1::CHECK_LAYER_HERMETIC, options, report);
  for (const v1::Path path : options.paths) {
    RunChecks(layer, path, FakesOn(path, /*needs_fake_proxy=*/path != v1::PATH_DIRECT));
  }
  return layer.Finish();
}

absl::Status RunPinnedLayer(const CheckOptions& options, const Home& home, Client& client,
                            v1::CheckReport& report) {
  LayerRun layer(v1::CHECK_LAYER_PINNED, options, report);
  for (const v1::Path path : options.paths) {
    if (path == v1::PATH_DIRECT) continue;
    const absl::StatusOr<RigSetting> setting = ProxyOfUser(path, home);
    RunChecks(layer, path, setting);
    PERCH_RETURN_IF_ERROR(DeferredSignals::Check());
    if (!setting.ok()) continue;
    v1::CheckedProxy& proxy = *report.add_proxies();
    proxy = DescribeProxy(*setting);
    if (!options.only.empty()) continue;
    RecordResult(layer, client, *setting, proxy);
    AddFindings(layer, *setting, proxy);
    PERCH_RETURN_IF_ERROR(DeferredSignals::Check());
  }
  return layer.Finish();
}

absl::Status RunLiveLayer(const CheckOptions& options, const LiveUser& user,
                          v1::CheckReport& report) {
  LayerRun layer(v1::CHECK_LAYER_LIVE, options, report);
  for (const v1::Path path : options.paths) {
    for (const std::string& agent : user.agents) {
      layer.Run(path, agent, [&user](const std::string& directory, v1::CheckResult& result) {
        RunLiveSmoke(user, directory, result);
      });
    }
  }
  return layer.Finish();
}

}  // namespace perch
