#pragma once

#include "supervisor/archive/archive.h"
#include "supervisor/cluster/etcd_client.h"
#include "supervisor/cluster/mirror.h"
#include "supervisor/cluster/roster.h"
#include "supervisor/sessions/manager.h"

namespace perch {

// What the parts of one node share. All of it outlives them.
struct NodeContext {
  const std::string& self() const { return roster.self(); }

  Services& services;
  // For the loop's thread only.
  SessionManager& manager;
  EtcdClient& etcd;
  Roster& roster;
  Mirror& mirror;
  // Null without one.
  Archive* archive;
};

}  // namespace perch
