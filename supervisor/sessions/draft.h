#pragma once

#include <string>

#include "perch/store/v1/records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// The record that a valid request would get, still with its prompt in the spec and without an id.
// It checks the workspace and the parent, so it blocks.
absl::StatusOr<store::v1::SessionRecord> DraftSession(const Services& services,
                                                      const std::string& tenant,
                                                      const v1::StartSessionRequest& request);

}  // namespace perch
