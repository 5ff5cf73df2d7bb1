#include "supervisor/cli/calling_session.h"

#include "absl/strings/str_cat.h"
#include "base/environment.h"
#include "base/text.h"
#include "policy/environment.h"
#include "supervisor/cli/values.h"
#include "supervisor/client/daemon_process.h"

namespace perch {

CallingSession::CallingSession(const Home& home)
    : id_(ToValidUtf8(ValueOf(CurrentEnvironment(), kSessionIdVariable))),
      is_in_home_(!EnclosingSession(home).empty()) {}

absl::StatusOr<std::optional<v1::Session>> CallingSession::Find(Client& client,
                                                                const std::string& tenant) const {
  if (id_.empty()) return std::nullopt;
  v1::GetSessionRequest request;
  request.set_tenant(tenant);
  request.set_id(id_);
  const auto found = client.Call(request);
  if (found.ok()) return found->session();
  if (absl::IsNotFound(found.status())) return std::nullopt;
  return WithContext("cannot look up the calling session", found.status());
}

absl::StatusOr<std::optional<Purposes>> CallingSession::LookUp(Client& client,
                                                               const std::string& tenant) const {
  PERCH_ASSIGN_OR_RETURN(const std::optional<v1::Session> session, Find(client, tenant));
  if (session) return SelectedPurposes(*session);
  return is_in_home_ ? std::optional(Purposes()) : std::nullopt;
}

absl::Status PurposeGuard::Check(const google::protobuf::RepeatedPtrField<std::string>& purposes) {
  if (purposes.empty()) return absl::OkStatus();
  if (!selected_.has_value()) selected_.emplace(caller_.LookUp(client_, tenant_));
  PERCH_ASSIGN_OR_RETURN(const std::optional<Purposes> selected, *selected_);
  if (!selected.has_value()) return absl::OkStatus();
  for (const std::string& purpose : purposes) {
    if (selected->contains(purpose)) continue;
    return absl::PermissionDeniedError(absl::StrCat("it may hold Memory or Context of the purpose ",
                                                    Quoted(purpose),
                                                    ", which the calling session did not select"));
  }
  return absl::OkStatus();
}

}  // namespace perch
