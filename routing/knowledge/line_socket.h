#pragma once

#include <string>

#include "routing/http/socket.h"

namespace perch {

// The largest message between a gateway, a source's keeper and its server.
inline constexpr size_t kMaxLineBytes = 65 << 20;

// Messages of one line each, over a socket. One thread may read while another writes.
class LineSocket {
 public:
  explicit LineSocket(UniqueFd fd) : socket_(std::move(fd)) {}

  Socket& socket() { return socket_; }

  absl::Status Write(absl::string_view line) { return socket_.Write({line, "\n"}); }
  // OUT_OF_RANGE for a line of more than `max_bytes`, and UNAVAILABLE at the end of the stream.
  absl::StatusOr<std::string> Read(size_t max_bytes = kMaxLineBytes);

 private:
  Socket socket_;
  std::string unread_;
};

}  // namespace perch
