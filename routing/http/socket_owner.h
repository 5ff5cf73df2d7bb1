#pragma once

#include <cstdint>

namespace perch {

// Whether the TCP socket at 127.0.0.1:`port` belongs to anyone but this process's user and root.
// It is the one that is connected to `peer_port`, or with 0 the one that listens. False where the
// kernel does not tell.
bool IsStrangersSocket(uint16_t port, uint16_t peer_port);

}  // namespace perch
