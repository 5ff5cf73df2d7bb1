#pragma once

#include <functional>
#include <memory>
#include <string>

#include "supervisor/access/caller.h"
#include "supervisor/cluster/channel.h"

namespace perch {

// A client's call, admitted and with its first message read. Whoever has it must end it once, and
// does one thing with it at a time. Every callback runs on a thread that may block.
class FrontCall {
 public:
  virtual ~FrontCall() = default;

  // Such as "/perch.v1.SessionService/GetSession".
  virtual const std::string& path() const = 0;
  virtual const std::string& first_message() const = 0;
  virtual Caller& caller() = 0;
  // For calls on this one's behalf: they carry its caller, and end with it.
  virtual CallOptions Options() const = 0;
  // CANCELLED once the client has gone, and UNAUTHENTICATED once its token has ended.
  virtual absl::Status CheckWanted() const = 0;

  virtual void End(const absl::Status& status) = 0;
  // Sends the only response, or the error, and ends.
  virtual void Answer(const Reply& reply) = 0;
  // Sends one response of a stream.
  virtual void Send(const std::string& response, std::function<void()> then) = 0;
  // Earlier, if the client goes.
  virtual void After(absl::Duration delay, std::function<void()> then) = 0;

  struct Relay {
    Target target;
    // In place of the client's first message. Its later ones follow.
    std::string request;
    absl::Duration timeout = absl::InfiniteDuration();
    // Sees each response. It must not block.
    std::function<void(const std::string&)> on_response;
    // Gets the target's status, in place of the client. A unary call that succeeds has ended
    // instead.
    std::function<void(const absl::Status&)> on_end;
  };
  // Passes the call on, and holds no thread meanwhile. It reads from each side only when the other
  // has taken the last message.
  virtual void Pass(Relay relay) = 0;
};

using FrontCallPtr = std::shared_ptr<FrontCall>;

template <typename Response>
void AnswerWith(FrontCall& call, const absl::StatusOr<Response>& response) {
  call.Answer(response.ok() ? Reply(response->SerializeAsString()) : Reply(response.status()));
}

// Parses the first message, and settles the caller's tenant.
template <typename Request>
absl::StatusOr<Request> RequestOf(FrontCall& call) {
  Request request;
  if (!request.ParseFromString(call.first_message())) {
    return absl::InvalidArgumentError("the request is not a valid " + request.GetTypeName());
  }
  if constexpr (requires { request.tenant(); }) {
    PERCH_RETURN_IF_ERROR(call.caller().ActFor(request.tenant()));
  }
  return request;
}

}  // namespace perch
