#include "supervisor/sessions/session_traffic.h"

#include "routing/gateway/gateway_files.h"

namespace perch {

absl::StatusOr<gateway::v1::Account> StoreTraffic(const std::string& session_directory,
                                                  Sealer& sealer, v1::Session& session) {
  const GatewayFiles files(session_directory);
  PERCH_ASSIGN_OR_RETURN(gateway::v1::Account account, files.ReadAccount());
  v1::Traffic& traffic = *session.mutable_traffic();
  traffic = account.traffic();
  if (traffic.rewritten_blocks() > 0) {
    PERCH_ASSIGN_OR_RETURN(*traffic.mutable_rewrites(),
                           sealer.SealFile("rewrites", files.rewrites()));
  }
  if (traffic.has_violation()) {
    v1::Violation& violation = *traffic.mutable_violation();
    PERCH_ASSIGN_OR_RETURN(*violation.mutable_before(),
                           sealer.SealFile("violation_before", files.evidence_before()));
    PERCH_ASSIGN_OR_RETURN(*violation.mutable_after(),
                           sealer.SealFile("violation_after", files.evidence_after()));
  }
  if (PathExists(files.proxy_log())) {
    PERCH_ASSIGN_OR_RETURN(*traffic.mutable_proxy_log(),
                           sealer.SealFile("proxy_log", files.proxy_log()));
  }
  return account;
}

}  // namespace perch
