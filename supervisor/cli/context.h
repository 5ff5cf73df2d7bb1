#pragma once

#include <string>

#include "policy/home.h"
#include "supervisor/cli/command.h"
#include "supervisor/cli/console.h"
#include "supervisor/client/client.h"

namespace perch {

// What every command runs with.
struct Context {
  // A request with the tenant filled in.
  template <typename Request>
  Request NewRequest() const {
    Request request;
    request.set_tenant(tenant);
    return request;
  }

  // Prints the command's result: `reply` under --json, and otherwise `text`.
  absl::StatusOr<ExitCode> Print(const google::protobuf::Message& reply, absl::string_view text,
                                 ExitCode code = ExitCode::kOk) {
    PERCH_RETURN_IF_ERROR(json ? out.WriteJson(reply) : out.Write(text));
    return code;
  }

  const Home& home;
  Client& client;
  Console& out;
  Console& err;
  Operands operands;
  std::string tenant;
  bool json = false;
};

}  // namespace perch
