#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/environment.h"
#include "base/status.h"

namespace grpc {
class Channel;
class ChannelArguments;
}  // namespace grpc

namespace perch {

// A daemon that PERCH_ADDRESS names, and what a client shows it.
struct RemoteDaemon {
  // Nothing without PERCH_ADDRESS or a credential.
  static std::optional<RemoteDaemon> From(const Environment& environment);

  // INVALID_ARGUMENT names the variable that is wrong. It does not connect yet.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(
      grpc::ChannelArguments arguments) const;

  // For a connection that never came about, given gRPC's words.
  absl::Status ExplainFailure(absl::string_view cause) const;

  // "HOST:PORT", which is TLS, or "unix:PATH".
  std::string address;
  std::string token;
  std::string authority_file;
  std::string certificate_file;
};

}  // namespace perch
