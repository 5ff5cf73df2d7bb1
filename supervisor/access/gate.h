// Decides whether a call may go on. Every handler asks, and on TCP so does gRPC itself, before it
// reads a request.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "policy/access_config.h"
#include "supervisor/access/caller.h"

namespace grpc {
class AuthMetadataProcessor;
class ServerContextBase;
}  // namespace grpc

namespace perch {

// Safe to call from any thread.
class Gate {
 public:
  // `tokens` must outlive this.
  Gate(const TokenRegistry& tokens, std::function<CallLimits()> limits)
      : tokens_(tokens), limits_(std::move(limits)) {}
  // For calls that only nodes can make, each of which names a caller that it has authenticated and
  // counted.
  explicit Gate(const TokenRegistry& tokens) : tokens_(tokens) {}

  // Checks the caller's token, role and limits for the method that takes `request`, and settles the
  // tenant. The call counts as open for as long as a copy of the result lives.
  template <typename Request>
  absl::StatusOr<Caller> Admit(const grpc::ServerContextBase& context,
                               const Request& request) const {
    PERCH_ASSIGN_OR_RETURN(Caller caller, Identify(context, Request::descriptor()->name()));
    if constexpr (requires { request.tenant(); }) {
      PERCH_RETURN_IF_ERROR(caller.ActFor(request.tenant()));
    }
    return caller;
  }

  // Admit without the tenant. `request_type` is the name of the request's message.
  absl::StatusOr<Caller> Identify(const grpc::ServerContextBase& context,
                                  absl::string_view request_type) const;

  // For the credentials of a TCP port. It refuses a call by its headers alone, and guards gRPC's
  // own services too. `refused` gets the method's path and the error. This must outlive the result.
  using Refused = std::function<void(absl::string_view path, const absl::Status& error)>;
  std::shared_ptr<grpc::AuthMetadataProcessor> MakeDoorkeeper(Refused refused) const;

 private:
  const TokenRegistry& tokens_;
  const std::function<CallLimits()> limits_;
};

}  // namespace perch
