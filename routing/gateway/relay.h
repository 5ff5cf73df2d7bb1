// Passing one request on, and its response back as it arrives.
#pragma once

#include <optional>
#include <string>

#include "routing/gateway/meter.h"
#include "routing/http/client.h"

namespace perch {

// Answers with an error of the gateway's own, in a shape that every agent can show.
void Refuse(HttpStream& client, int status, absl::string_view message);

// `body` without the head's Content-Encoding, which is then removed. After an error both are as
// they were.
absl::Status DecodeBody(HttpHead& head, std::string& body);

// Sends the request to `server` and its response to `client`. A response that breaks off is cut off
// for the client too, and so is a model's stream that ends without its last event.
// CANCELLED if the client hung up, DEADLINE_EXCEEDED if its socket's patience ran out, and
// UNAVAILABLE for any other fault.
absl::Status Relay(HttpStream& client, HttpClient& server, HttpHead head, absl::string_view body,
                   const std::optional<ModelCall>& call = std::nullopt);

}  // namespace perch
