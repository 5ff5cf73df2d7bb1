#include "routing/http/server.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <semaphore>
#include <system_error>
#include <thread>

#include "absl/time/clock.h"
#include "base/steady_time.h"
#include "routing/http/socket_owner.h"

namespace perch {
namespace {

// Further connections wait in the kernel's queue.
constexpr int kMaxConnections = 256;
constexpr int kDrainMs = 200;

// Closing with input unread resets the connection, which can discard a refusal on its way.
void Drain(int fd) {
  shutdown(fd, SHUT_WR);
  const absl::Time deadline = SteadyNow() + absl::Seconds(2);
  std::array<char, 16384> ignored;
  for (pollfd watched{fd, POLLIN, 0}; SteadyNow() < deadline && poll(&watched, 1, kDrainMs) > 0;) {
    if (recv(fd, ignored.data(), ignored.size(), 0) <= 0) return;
  }
}

void Converse(UniqueFd connection, const HttpHandler& handler) {
  HttpStream stream{Socket(std::move(connection))};
  do {
    absl::StatusOr<HttpHead> request = stream.ReadRequest();
    if (!request.ok()) return;
    handler(stream, *std::move(request));
    stream.socket().set_patience({});
  } while (stream.reusable());
  if (!stream.received()) Drain(stream.socket().fd());
}

[[noreturn]] void Accept(const Listener& listener, const HttpHandler& handler) {
  std::counting_semaphore<kMaxConnections> places(kMaxConnections);
  while (true) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    UniqueFd connection(accept4(listener.socket.get(), reinterpret_cast<sockaddr*>(&peer), &size,
                                SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection.valid()) {
      absl::SleepFor(absl::Milliseconds(10));
      continue;
    }
    if (IsStrangersSocket(ntohs(peer.sin_port), listener.port)) continue;
    places.acquire();
    try {
      std::thread([&places, &handler, connection = std::move(connection)]() mutable {
        Converse(std::move(connection), handler);
        places.release();
      }).detach();
    } catch (const std::system_error&) {
      places.release();
    }
  }
}

}  // namespace

absl::StatusOr<Listener> Listener::Open() {
  Listener listener{UniqueFd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int fd = listener.socket.get();
  if (fd < 0 || bind(fd, generic, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
      getsockname(fd, generic, &size) != 0) {
    return ErrnoError("cannot listen on 127.0.0.1");
  }
  listener.port = ntohs(address.sin_port);
  return listener;
}

void ServeForEver(Listener listener, HttpHandler handler) {
  std::thread([listener = std::move(listener), handler = std::move(handler)] {
    Accept(listener, handler);
  }).detach();
}

}  // namespace perch
