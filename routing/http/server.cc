#include "routing/http/server.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <semaphore>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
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

void Converse(UniqueFd connection, const HttpHandler& handler, const ServingRules& rules) {
  HttpStream stream{Socket(std::move(connection))};
  do {
    stream.socket().set_patience({.limit = rules.peer_timeout});
    absl::StatusOr<HttpHead> request = stream.ReadRequest();
    if (!request.ok()) return;
    handler(stream, *std::move(request));
  } while (stream.reusable());
  if (!stream.received()) Drain(stream.socket().fd());
}

bool Admits(const ServingRules& rules, const sockaddr_in& peer, int own_port) {
  if (rules.admits_other_users) return true;
  // Any user can connect from 127.0.0.2, where the owner's socket is not looked for.
  if (peer.sin_addr.s_addr != htonl(INADDR_LOOPBACK)) return false;
  const uint16_t port = ntohs(peer.sin_port);
  return rules.only_user ? OwnerOfSocket(port, own_port) == rules.only_user
                         : !IsStrangersSocket(port, own_port);
}

[[noreturn]] void Accept(const Listener& listener, const HttpHandler& handler,
                         const ServingRules& rules) {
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
    if (!Admits(rules, peer, listener.port)) continue;
    places.acquire();
    try {
      std::thread([&places, &handler, &rules, connection = std::move(connection)]() mutable {
        Converse(std::move(connection), handler, rules);
        places.release();
      }).detach();
    } catch (const std::system_error&) {
      places.release();
    }
  }
}

}  // namespace

absl::StatusOr<Listener> Listener::Open(const std::string& address, int port) {
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  const bool is_four = inet_pton(AF_INET, address.c_str(), &four.sin_addr) == 1;
  PERCH_CHECK(is_four || inet_pton(AF_INET6, address.c_str(), &six.sin6_addr) == 1);
  auto* generic = is_four ? reinterpret_cast<sockaddr*>(&four) : reinterpret_cast<sockaddr*>(&six);
  socklen_t size = is_four ? sizeof four : sizeof six;
  Listener listener{UniqueFd(::socket(generic->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  const int fd = listener.socket.get();
  // So that a restart need not wait for the last connections to be forgotten.
  const int reuses = port == 0 ? 0 : 1;
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuses, sizeof reuses) != 0 ||
      bind(fd, generic, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
      getsockname(fd, generic, &size) != 0) {
    const int error = errno;
    return ErrnoError(absl::StrCat("cannot listen on ", address, " port ", port), error);
  }
  listener.port = ntohs(is_four ? four.sin_port : six.sin6_port);
  return listener;
}

void ServeForEver(Listener listener, HttpHandler handler, ServingRules rules) {
  std::thread([listener = std::move(listener), handler = std::move(handler), rules] {
    Accept(listener, handler, rules);
  }).detach();
}

}  // namespace perch
