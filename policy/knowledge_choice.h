// Which Memory and Context a session gets, and what follows from that. The same for every agent.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/status.h"
#include "perch/v1/session.pb.h"
#include "policy/knowledge_config.h"

namespace perch {

using Purposes = std::set<std::string>;

// Those of the session's own sources.
inline Purposes SelectedPurposes(const v1::Session& session) {
  Purposes purposes;
  for (const v1::KnowledgeSource& source : session.knowledge()) purposes.insert(source.purpose());
  return purposes;
}

// Sets the session's sources by its spec. INVALID_ARGUMENT for a name that its tenant lacks.
absl::Status SelectSources(const KnowledgeConfig& config, v1::Session& session);

// Sets the purposes that the session may hold, and sends it Direct if there are any, whatever path
// it was assigned. `parent` is absent for a session that has none. `chat` are the purposes of its
// chat's earlier sessions. PERMISSION_DENIED if it would get a purpose that its parent lacks, and
// FAILED_PRECONDITION if it would mix two without having selected both.
absl::Status DecideBypass(const std::optional<Purposes>& parent, const Purposes& chat,
                          v1::Session& session);

// Whether the call makes its session degraded.
inline bool IsFailure(const v1::KnowledgeCall& call) {
  return call.has_fault() ? call.fault().kind() != v1::SOURCE_FAULT_KIND_CANCELLED
                          : call.outcome() != v1::CALL_OUTCOME_ANSWERED;
}

// The required source, by the faults in `session.knowledge`, without which it must not run.
const v1::KnowledgeSource* FindBlockingSource(const v1::Session& session);

}  // namespace perch
