// Who may make which call. docs/security.md repeats the table.
#pragma once

#include "absl/strings/string_view.h"
#include "perch/v1/access_service.pb.h"

namespace perch {

struct CallRule {
  // Such as "perch.v1.SessionService/GetSession".
  absl::string_view method;
  v1::Role least_role;
  // The dashboard's page may make it too. A browser starts nothing, and deletes nothing.
  bool on_page = false;
};

// Null for a method that has no rule, which no token may call.
const CallRule* FindCallRule(absl::string_view method);
// By the name of its request, such as "GetSessionRequest".
const CallRule* FindCallRuleOfRequest(absl::string_view type_name);

}  // namespace perch
