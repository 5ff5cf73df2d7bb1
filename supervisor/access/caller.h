#pragma once

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "policy/tenant.h"
#include "supervisor/access/tokens.h"

namespace perch {

// With this metadata, a caller on the Unix socket, or a node, takes on the token of that id.
inline constexpr char kActAsKey[] = "perch-as";

// Who makes one call, and for which tenant.
struct Caller {
  bool is_operator() const { return !token || token->token().role() == v1::ROLE_OPERATOR; }
  // These three are empty for the socket's owner.
  std::string name() const { return token ? token->token().name() : ""; }
  std::string token_id() const { return token ? token->id() : ""; }
  // Also empty for any other who sees every tenant.
  std::string only_tenant() const {
    if (!token || token->token().all_tenants()) return "";
    return token->token().tenant().empty() ? kDefaultTenant : token->token().tenant();
  }

  // A call that lasts asks this before each thing that it sends or takes.
  absl::Status CheckStillValid() const { return token ? token->CheckValid() : absl::OkStatus(); }

  // Sets `tenant` to what a request's field of that name means for this caller.
  absl::Status ActFor(const std::string& requested) {
    const std::string own = only_tenant();
    PERCH_ASSIGN_OR_RETURN(tenant, ResolveTenant(requested.empty() ? own : requested));
    if (own.empty() || tenant == own) return absl::OkStatus();
    return absl::PermissionDeniedError(
        absl::StrCat("the token ", name(), " is for tenant ", own, " alone"));
  }

  // Null for the owner of the Unix socket.
  std::shared_ptr<LiveToken> token;
  std::shared_ptr<void> open_call;
  std::string tenant;
};

}  // namespace perch
