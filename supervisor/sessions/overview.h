// What an operator asks about a whole daemon. Every call blocks.
#pragma once

#include <string>

#include "perch/v1/daemon_service.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Its work is bounded, however many sessions are stored.
absl::StatusOr<v1::GetActivityResponse> ReadActivity(const Services& services,
                                                     const std::string& tenant,
                                                     const v1::GetActivityRequest& request);

// Hashes each program that is configured, and runs none.
absl::StatusOr<v1::ListPinsResponse> ReadPins(const Services& services);

}  // namespace perch
