#include "routing/knowledge/line_socket.h"

#include <array>

namespace perch {

absl::StatusOr<std::string> LineSocket::Read(size_t max_bytes) {
  size_t end = unread_.find('\n');
  while (end == std::string::npos && unread_.size() <= max_bytes) {
    std::array<char, 16384> piece;
    PERCH_ASSIGN_OR_RETURN(const size_t count, socket_.Read(piece.data(), piece.size()));
    if (count == 0) return absl::UnavailableError("it ended before it answered");
    unread_.append(piece.data(), count);
    end = unread_.find('\n', unread_.size() - count);
  }
  if (end > max_bytes) return absl::OutOfRangeError("a message is too long");
  std::string line = std::exchange(unread_, unread_.substr(end + 1));
  line.resize(end);
  return line;
}

}  // namespace perch
