// Requests, before anything is stored.
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/status.h"
#include "perch/v1/session_service.pb.h"
#include "policy/config.h"

namespace perch {

// INVALID_ARGUMENT if `name` is too long or has a control character.
absl::Status CheckName(absl::string_view what, absl::string_view name);

// INVALID_ARGUMENT names the field that is malformed or over its limit. It looks at the request
// alone, so a request that passed once passes whenever it is repeated.
absl::Status ValidateRequest(const v1::StartSessionRequest& request);

// A newer client may be asking for something that this daemon would silently not do.
absl::Status CheckFieldsAreKnown(const google::protobuf::Message& message);

absl::Status ValidateFilter(const v1::SessionFilter& filter);

// Recognises a repeated request even after the configured defaults have changed.
std::string HashSpec(const v1::SessionSpec& spec);

// With the agent and its model filled in. INVALID_ARGUMENT if that agent cannot take the task.
absl::StatusOr<v1::SessionSpec> WithDefaults(v1::SessionSpec spec, const Config& config);

// The limits that apply to a session with this spec. Zero means none.
v1::Limits LimitsOf(const v1::SessionSpec& spec, const LimitsConfig& config);

// The fields in which `other`, with its defaults, asks for something else than `session` did.
std::vector<std::string> Differences(const v1::Session& session, const v1::SessionSpec& other);

// The request's variables on top of `base`. They have passed ValidateRequest.
Environment ApplyVariables(const v1::Environment& variables, Environment base);

}  // namespace perch
