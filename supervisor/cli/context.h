#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "policy/home.h"
#include "supervisor/cli/command.h"
#include "supervisor/cli/console.h"
#include "supervisor/cli/render_nodes.h"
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

  // Says nothing if every node answered.
  void WarnOfUnanswered(const NodeNames& nodes, absl::string_view consequence) {
    if (!nodes.empty()) err.Note("warning: " + RenderUnanswered(nodes, consequence));
  }

  // For a command that works with the daemon's own files.
  absl::Status CheckLocal(absl::string_view command) const {
    if (!client.is_remote()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat(command, " works only on the daemon's machine, without PERCH_ADDRESS"));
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
