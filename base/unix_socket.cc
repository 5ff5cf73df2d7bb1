#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/files.h"

namespace perch {
namespace {

// Makes a socket and applies `attach`, which is bind or connect.
absl::StatusOr<UniqueFd> SocketAt(int directory_fd, absl::string_view name,
                                  int (*attach)(int, const sockaddr*, socklen_t)) {
  const std::string path = PathThroughFd(directory_fd, name);
  sockaddr_un address{.sun_family = AF_UNIX};
  PERCH_CHECK(path.size() < sizeof address.sun_path);
  path.copy(address.sun_path, path.size());
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid() || attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return ErrnoError(name);
  }
  return fd;
}

}  // namespace

absl::StatusOr<UniqueFd> ListenAt(int directory_fd, absl::string_view name) {
  unlinkat(directory_fd, std::string(name).c_str(), 0);
  PERCH_ASSIGN_OR_RETURN(UniqueFd fd, SocketAt(directory_fd, name, bind));
  if (listen(fd.get(), 16) != 0) return ErrnoError(name);
  return fd;
}

absl::StatusOr<UniqueFd> ConnectAt(int directory_fd, absl::string_view name) {
  return SocketAt(directory_fd, name, connect);
}

}  // namespace perch
