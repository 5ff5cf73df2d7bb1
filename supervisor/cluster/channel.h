// gRPC calls by a method's path, so that the rest of this folder needs neither stubs nor gRPC's
// headers.
#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "policy/cluster_config.h"

namespace grpc {
class CallbackServerContext;
class Channel;
class ChannelCredentials;
class ClientContext;
class Status;
}  // namespace grpc

namespace perch {

// A node refuses a call whose metadata of this name is not its own id. So a new node at an old
// address never answers for the old one.
inline constexpr char kNodeKey[] = "perch-node";

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Target {
  // Null if it has no known address.
  std::shared_ptr<grpc::Channel> channel;
  // For messages, such as "node a".
  std::string name;
  Headers headers;
};

struct CallOptions {
  absl::Duration timeout = absl::InfiniteDuration();
  Headers headers;
  // The call ends with this one, and has no later deadline.
  const grpc::CallbackServerContext* parent = nullptr;
};

// Makes channels with mutual TLS. It reads the files again when they change.
class Dialer {
 public:
  // Checks the files, and names the one that is wrong.
  static absl::StatusOr<Dialer> Open(const TlsFiles& files);

  // With `pings`, a call fails within seconds of its peer falling silent. etcd forbids them.
  std::shared_ptr<grpc::Channel> Dial(const std::string& address, bool pings) const;

 private:
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
};

using Reply = absl::StatusOr<std::string>;

// Calls all at once, and blocks. Once `is_enough` takes a reply, the calls that are still open are
// cancelled. An error that no handler of perch's gave is Unreachable, unless its code shows that
// the server understood.
std::vector<Reply> CallEach(const std::vector<Target>& targets, const std::string& path,
                            const std::string& request, const CallOptions& options,
                            const std::function<bool(const Reply&)>& is_enough = nullptr);

template <typename Response>
absl::StatusOr<Response> Parsed(const Reply& reply) {
  PERCH_RETURN_IF_ERROR(reply.status());
  Response response;
  if (response.ParseFromString(*reply)) return response;
  return absl::InternalError("an answer is not a " + response.GetTypeName());
}

template <typename Response>
absl::StatusOr<Response> CallOne(const Target& target, const std::string& path,
                                 const google::protobuf::MessageLite& request,
                                 const CallOptions& options) {
  return Parsed<Response>(CallEach({target}, path, request.SerializeAsString(), options)[0]);
}

// A stream in both directions, for one thread. Each operation returns at the deadline at the
// latest.
class Duplex {
 public:
  Duplex(const Target& target, const std::string& path);
  ~Duplex();

  bool Write(const google::protobuf::MessageLite& message, absl::Time deadline);
  // After kSilent it may be called again.
  enum class Heard { kMessage, kSilent, kEnded };
  Heard Read(google::protobuf::MessageLite& message, absl::Time deadline);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// For those who make a call themselves.
std::unique_ptr<grpc::ClientContext> NewContext(const Target& target, const CallOptions& options);
absl::Status StatusOfCall(const Target& target, const grpc::Status& status,
                          const grpc::ClientContext& context);
absl::Status NoAddress(const Target& target);

}  // namespace perch
