#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace perch {

// The user of the TCP socket at 127.0.0.1:`port` that is connected to `peer_port`, or with 0 of the
// one that listens. No user's id if it has been closed, and nothing where the kernel does not tell.
std::optional<uid_t> OwnerOfSocket(uint16_t port, uint16_t peer_port);

// Whether that is anyone but this process's user and root. False where the kernel does not tell.
bool IsStrangersSocket(uint16_t port, uint16_t peer_port);

}  // namespace perch
