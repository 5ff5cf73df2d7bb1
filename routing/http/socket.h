#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"
#include "base/unique_fd.h"

struct ssl_st;

namespace perch {

// What ends a wait on a socket early.
struct Patience {
  // The wait is CANCELLED once this other socket's peer has hung up.
  int on_behalf_of = -1;
  // Asked a few times a second. The wait ends with its first error.
  std::function<absl::Status()> check;
  // One wait is DEADLINE_EXCEEDED after this long.
  absl::Duration limit = absl::InfiniteDuration();
};

// A TCP connection, plain or under TLS. Calls block, and only one thread may make them. The process
// must ignore SIGPIPE.
class Socket {
 public:
  // `fd` is connected and does not block.
  explicit Socket(UniqueFd fd);
  static absl::StatusOr<Socket> Connect(const std::string& host, int port, Patience patience);

  int fd() const { return fd_.get(); }
  void set_patience(Patience patience) { patience_ = std::move(patience); }

  // Fails unless the peer proves to be `host`, by the system's authorities or those that the usual
  // variables name.
  absl::Status StartTls(const std::string& host);

  // Returns 0 at the end of the stream.
  absl::StatusOr<size_t> Read(char* buffer, size_t size);
  absl::Status Write(std::initializer_list<absl::string_view> pieces);

  // The peer has neither closed nor sent anything.
  bool IsQuiet() const;
  // Makes closing look like a failure, and not like the end of the stream.
  void ResetOnClose();

 private:
  absl::Status Await(int16_t events);
  // Waits for what the TLS call that gave `result` needs, or says why it failed.
  absl::Status AwaitTls(int result);

  UniqueFd fd_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  Patience patience_;
};

}  // namespace perch
