#include "policy/roles.h"

#include <algorithm>

#include "absl/strings/strip.h"

namespace perch {
namespace {

constexpr v1::Role kViewer = v1::ROLE_VIEWER;
constexpr v1::Role kOrchestrator = v1::ROLE_ORCHESTRATOR;
constexpr v1::Role kOperator = v1::ROLE_OPERATOR;
constexpr bool kOnPage = true;

constexpr CallRule kRules[] = {
    {"perch.v1.SessionService/StartSession", kOrchestrator},
    {"perch.v1.SessionService/GetSession", kViewer, kOnPage},
    {"perch.v1.SessionService/ListSessions", kViewer, kOnPage},
    {"perch.v1.SessionService/WaitSession", kViewer},
    {"perch.v1.SessionService/CancelSession", kOrchestrator, kOnPage},
    {"perch.v1.SessionService/WatchSession", kViewer, kOnPage},
    {"perch.v1.SessionService/ListChats", kViewer},
    {"perch.v1.SessionService/CloseChat", kOrchestrator},

    {"perch.v1.ArtifactService/PutArtifact", kOrchestrator},
    {"perch.v1.ArtifactService/GetArtifact", kViewer, kOnPage},
    {"perch.v1.ArtifactService/ListArtifacts", kViewer},
    {"perch.v1.ArtifactService/ReadArtifact", kViewer, kOnPage},
    {"perch.v1.ArtifactService/GrepArtifact", kViewer, kOnPage},
    {"perch.v1.ArtifactService/ProjectArtifact", kViewer, kOnPage},
    {"perch.v1.ArtifactService/PinArtifact", kOrchestrator},
    {"perch.v1.ArtifactService/PurgeArtifacts", kOrchestrator},

    {"perch.v1.CanaryService/StartCanary", kOperator},
    {"perch.v1.CanaryService/GetCanary", kViewer, kOnPage},
    {"perch.v1.CanaryService/ListCanaries", kViewer, kOnPage},
    {"perch.v1.CanaryService/SetCanaryWeights", kOperator},
    {"perch.v1.CanaryService/HaltArm", kOperator, kOnPage},
    {"perch.v1.CanaryService/StopCanary", kOperator},
    {"perch.v1.CanaryService/RecordProxyCheck", kOperator},

    {"perch.v1.StyleService/GetStyleCatalogue", kViewer, kOnPage},
    {"perch.v1.StyleService/PreviewStyle", kViewer},
    {"perch.v1.StyleService/GetChatStyle", kViewer, kOnPage},
    {"perch.v1.StyleService/ChangeChatStyle", kOrchestrator, kOnPage},
    {"perch.v1.StyleService/ListChatStyles", kViewer, kOnPage},

    {"perch.v1.DaemonService/GetStatus", kViewer, kOnPage},
    {"perch.v1.DaemonService/GetActivity", kViewer, kOnPage},
    {"perch.v1.DaemonService/ListPins", kViewer, kOnPage},
    {"perch.v1.DaemonService/CreateDashboardLink", kViewer},
    {"perch.v1.DaemonService/SetQueueMode", kOperator},
    {"perch.v1.DaemonService/ScrubStore", kOperator},
    {"perch.v1.DaemonService/ReloadConfig", kOperator},
    {"perch.v1.DaemonService/Shutdown", kOperator},

    {"perch.v1.ClusterService/ListNodes", kViewer, kOnPage},
    {"perch.v1.ClusterService/DrainNode", kOperator, kOnPage},
    {"perch.v1.ClusterService/RemoveNode", kOperator},

    {"perch.v1.BackupService/CreateBackup", kOperator},

    {"perch.v1.AccessService/CreateToken", kOperator},
    {"perch.v1.AccessService/ListTokens", kOperator},
    {"perch.v1.AccessService/RevokeToken", kOperator},
    {"perch.v1.AccessService/GetCaller", kViewer, kOnPage},

    {"grpc.health.v1.Health/Check", kViewer},
    {"grpc.health.v1.Health/Watch", kViewer},
    {"grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kViewer},
};

template <typename Predicate>
const CallRule* FindRule(Predicate matches) {
  const CallRule* found = std::ranges::find_if(kRules, matches);
  return found == std::end(kRules) ? nullptr : found;
}

}  // namespace

const CallRule* FindCallRule(absl::string_view method) {
  return FindRule([method](const CallRule& rule) { return rule.method == method; });
}

const CallRule* FindCallRuleOfRequest(absl::string_view type_name) {
  const absl::string_view name = absl::StripSuffix(type_name, "Request");
  return FindRule([name](const CallRule& rule) {
    return rule.method.substr(rule.method.find('/') + 1) == name;
  });
}

}  // namespace perch
