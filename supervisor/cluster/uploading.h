// Brings what a joining node's journal has into etcd. Each blocks, and is safe to repeat. Where
// etcd has something else, that wins, so that every node gives one answer.
#pragma once

#include <string>

#include "supervisor/cluster/etcd_client.h"
#include "supervisor/sessions/services.h"

namespace perch {

absl::Status ClaimStoredKeys(Services& services, EtcdClient& etcd, const std::string& self);
absl::Status ClaimStoredChats(Services& services, EtcdClient& etcd, const std::string& self);
// The journal's entries under `prefix`, for every node to copy.
absl::Status ShareStored(const Services& services, EtcdClient& etcd, const std::string& prefix);

}  // namespace perch
