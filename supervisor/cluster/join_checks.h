#pragma once

#include <string>

#include "supervisor/cluster/etcd_client.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Refuses a home that would be of no use to the cluster or a danger to it, before it is a member
// that an operator has to remove. It blocks, and writes nothing.
absl::Status CheckMayJoin(const Services& services, EtcdClient& etcd, const std::string& self);

}  // namespace perch
