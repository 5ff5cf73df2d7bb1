#include "executors/keeper/channel.h"

#include <endian.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace perch {
namespace {

constexpr size_t kHeaderBytes = sizeof(uint32_t);
constexpr size_t kMaxMessageBytes = 16 << 20;

// Gives the memory back too: a channel lives as long as its session, and most messages are tiny.
void Consume(std::string& buffer, size_t bytes) {
  buffer.erase(0, bytes);
  if (buffer.empty()) buffer.shrink_to_fit();
}

}  // namespace

void Channel::Send(const google::protobuf::MessageLite& message) {
  const uint32_t length = htole32(message.ByteSizeLong());
  outbox_.append(reinterpret_cast<const char*>(&length), kHeaderBytes);
  message.AppendToString(&outbox_);
  Flush();
}

void Channel::Flush() {
  while (has_unsent()) {
    const ssize_t sent =
        TEMP_FAILURE_RETRY(send(fd(), outbox_.data(), outbox_.size(), MSG_NOSIGNAL));
    if (sent < 0 && errno == EAGAIN) return;
    // Any other error means that the peer is gone, which Receive finds out.
    Consume(outbox_, sent < 0 ? outbox_.size() : sent);
  }
}

bool Channel::Receive(google::protobuf::MessageLite& message) {
  while (!closed_) {
    if (inbox_.size() >= kHeaderBytes) {
      uint32_t length = 0;
      std::memcpy(&length, inbox_.data(), kHeaderBytes);
      length = le32toh(length);
      if (length > kMaxMessageBytes) break;
      if (inbox_.size() >= kHeaderBytes + length) {
        if (!message.ParseFromArray(inbox_.data() + kHeaderBytes, static_cast<int>(length))) break;
        Consume(inbox_, kHeaderBytes + length);
        return true;
      }
    }
    std::array<char, 16384> buffer;
    const ssize_t count = TEMP_FAILURE_RETRY(recv(fd(), buffer.data(), buffer.size(), 0));
    if (count < 0 && errno == EAGAIN) return false;
    if (count <= 0) break;
    inbox_.append(buffer.data(), count);
  }
  closed_ = true;
  return false;
}

}  // namespace perch
