#include "routing/http/server.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <semaphore>
#include <system_error>
#include <thread>

#include "absl/time/clock.h"

namespace perch {
namespace {

// Further connections wait in the kernel's queue.
constexpr int kMaxConnections = 256;
constexpr int kDrainMs = 200;

// Who owns the other end of a loopback connection.
std::optional<uid_t> PeerUser(const sockaddr_in& peer, int own_port) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST};
  request.query = {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U};
  request.query.id = {.idiag_sport = peer.sin_port,
                      .idiag_dport = htons(own_port),
                      .idiag_src = {peer.sin_addr.s_addr},
                      .idiag_dst = {htonl(INADDR_LOOPBACK)},
                      .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  struct {
    nlmsghdr header;
    inet_diag_msg found;
  } reply{};
  const UniqueFd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!netlink.valid() || send(netlink.get(), &request, sizeof request, 0) < 0 ||
      recv(netlink.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // A socket that its process has closed has no inode, and reads as root's.
  return reply.found.idiag_inode == 0 ? static_cast<uid_t>(-1) : reply.found.idiag_uid;
}

// Closing with input unread resets the connection, which can discard a refusal on its way.
void Drain(int fd) {
  shutdown(fd, SHUT_WR);
  const absl::Time deadline = absl::Now() + absl::Seconds(2);
  std::array<char, 16384> ignored;
  for (pollfd watched{fd, POLLIN, 0}; absl::Now() < deadline && poll(&watched, 1, kDrainMs) > 0;) {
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
    const uid_t user = PeerUser(peer, listener.port).value_or(geteuid());
    if (user != geteuid() && user != 0) continue;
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
