// The names of a cluster's keys. docs/formats.md describes each.
#pragma once

#include <array>
#include <string>

#include "absl/strings/str_cat.h"

namespace perch::layout {

// Raised when a node of an earlier release would misread etcd's keys.
inline constexpr uint32_t kClusterVersion = 1;

// In etcd, below `cluster.prefix`.
inline constexpr char kCharter[] = "charter";
inline constexpr char kClaims[] = "claims/";
inline constexpr char kSessions[] = "sessions/";
inline constexpr char kHomes[] = "homes/";
inline constexpr char kLastChanges[] = "last-change/";
// Every node watches what is under this.
inline constexpr char kShared[] = "shared/";
inline constexpr char kMembers[] = "shared/members/";
inline constexpr char kPresence[] = "shared/presence/";
inline constexpr char kBudgets[] = "shared/budgets/";
// Followed by a key of the journal, which every node copies into its own.
inline constexpr char kJournal[] = "shared/journal/";
// Written with each change to a token or a canary.
inline constexpr char kVersion[] = "shared/version";

// In the journal.
inline constexpr char kLocal[] = "cluster/";
inline constexpr char kNodeId[] = "cluster/node";
inline constexpr char kFormerId[] = "cluster/former";
inline constexpr char kDrain[] = "cluster/drain";
inline constexpr char kJoined[] = "cluster/joined/";
inline constexpr char kKnownMembers[] = "cluster/members/";
inline constexpr char kIntents[] = "cluster/intent/";
inline constexpr char kExpired[] = "cluster/expired/";
inline constexpr char kOutbox[] = "cluster/outbox/";
inline constexpr char kKeys[] = "key/";
inline constexpr char kChats[] = "chat/";
inline constexpr char kSpend[] = "spend/";
inline constexpr char kRuns[] = "canary-run/";
inline constexpr char kCanaries[] = "canary/";
inline constexpr std::array kCanaryPrefixes = {kCanaries, "canary-age/", "canary-live/", kRuns,
                                               "proxy-check/"};

inline std::string Name(absl::string_view prefix, absl::string_view tenant,
                        absl::string_view rest) {
  return absl::StrCat(prefix, tenant, "/", rest);
}

}  // namespace perch::layout
