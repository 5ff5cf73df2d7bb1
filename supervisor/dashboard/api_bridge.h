#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "routing/http/stream.h"

namespace grpc {
class Channel;
}

namespace perch {

// Lets the page make some calls of the public API, in Protobuf's JSON. It has no other way in. Safe
// to call from any thread.
class ApiBridge {
 public:
  // `address` is the daemon's, as gRPC names it.
  explicit ApiBridge(const std::string& address);

  // `method` is such as "perch.v1.SessionService/GetSession". A stream is answered with a line for
  // each response, and then one with its `error` if it has any. `find_maker` gives the id of the
  // API token to call as, if any, and a stream ends once it fails.
  void Call(absl::string_view method, const std::string& json, HttpHead response, HttpStream& page,
            absl::FunctionRef<absl::StatusOr<std::string>()> find_maker) const;

 private:
  std::shared_ptr<grpc::Channel> channel_;
};

// Answers with the nearest status, and {"error": {"code", "message"}}.
void SendError(const absl::Status& error, HttpHead response, HttpStream& page);

}  // namespace perch
