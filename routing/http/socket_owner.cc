#include "routing/http/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/unique_fd.h"

namespace perch {

std::optional<uid_t> OwnerOfSocket(uint16_t port, uint16_t peer_port) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST};
  request.query = {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U};
  request.query.id = {.idiag_sport = htons(port),
                      .idiag_dport = htons(peer_port),
                      .idiag_src = {htonl(INADDR_LOOPBACK)},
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

bool IsStrangersSocket(uint16_t port, uint16_t peer_port) {
  const std::optional<uid_t> owner = OwnerOfSocket(port, peer_port);
  return owner && *owner != geteuid() && *owner != 0;
}

}  // namespace perch
