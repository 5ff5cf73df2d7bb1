// The journal's index of sessions. An entry is "index/<facet>\0<tenant>\0<position>", with no
// value. A facet is something to filter by, and positions sort newest first. An entry may be stale,
// so a reader checks the record.
#pragma once

#include <string>
#include <vector>

#include "base/database.h"
#include "perch/v1/session_service.pb.h"

namespace perch {

// Adds and removes the entries that change when the session leaves state `previous`, which is
// UNSPECIFIED for a new session.
void UpdateIndex(const v1::Session& session, v1::SessionState previous, Batch& batch);

void RemoveFromIndex(const v1::Session& session, Batch& batch);

// The ids of the unfinished sessions of every tenant.
absl::StatusOr<std::vector<std::string>> UnfinishedIds(const Database& database);
absl::StatusOr<std::vector<std::string>> UnfinishedIds(const Database::Snapshot& snapshot);

// The first `count` positions after `after` among which are all sessions that match `filter`.
absl::StatusOr<std::vector<std::string>> CandidatePositions(const Database& database,
                                                            const std::string& tenant,
                                                            const v1::SessionFilter& filter,
                                                            const std::string& after, size_t count);

// Of at most `count` sessions in a terminal state that arrived after `since`, newest first.
absl::StatusOr<std::vector<std::string>> IdsSince(const Database& database,
                                                  const std::string& tenant, v1::SessionState state,
                                                  absl::Time since, size_t count);

std::string PositionOf(const v1::Session& session);
bool IsPosition(absl::string_view text);
std::string IdAt(absl::string_view position);

bool Matches(const v1::SessionFilter& filter, const v1::Session& session);

}  // namespace perch
