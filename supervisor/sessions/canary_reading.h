#pragma once

#include <string>

#include "perch/v1/canary_service.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Judges a canary by its stored runs, its chats, and the pins and prices as they are now. It
// blocks.
absl::StatusOr<v1::CanaryReport> ReadCanary(const Services& services, const std::string& tenant,
                                            const v1::GetCanaryRequest& request);

}  // namespace perch
