#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <string>

#include "base/unique_fd.h"

namespace perch {

// Raised only when a daemon that knows just the old version could not supervise the new keeper.
inline constexpr uint32_t kKeeperProtocolVersion = 1;

// A gateway inherits its socket to the keeper as this descriptor.
inline constexpr int kGatewayChannelFd = 3;

// Messages between a keeper and its daemon or gateway over a non-blocking stream socket, each after
// its length in four bytes. No call blocks.
class Channel {
 public:
  explicit Channel(UniqueFd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Sends what the socket takes now, and keeps the rest for Flush.
  void Send(const google::protobuf::MessageLite& message);
  void Flush();
  bool has_unsent() const { return !outbox_.empty(); }

  // Takes the next whole message, if one has arrived.
  bool Receive(google::protobuf::MessageLite& message);
  // Receive has met the end of the stream, or something that is no message.
  bool closed() const { return closed_; }

 private:
  UniqueFd socket_;
  std::string inbox_;
  std::string outbox_;
  bool closed_ = false;
};

}  // namespace perch
