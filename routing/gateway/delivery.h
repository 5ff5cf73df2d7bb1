// Giving a shielded request to the proxy, and its reply to the agent as far as it is the
// provider's.
#pragma once

#include <optional>
#include <string>

#include "routing/gateway/exchange.h"

namespace perch {

struct Delivery {
  struct Change {
    // Such as "changed the reply's text".
    std::string summary;
    std::string upstream;
    std::string delivered;
    // It came to a proper end, so the proxy did not merely die.
    bool is_whole = false;
  };

  // DEADLINE_EXCEEDED if the proxy hung. Another error if it broke off, or answered with an error,
  // where the provider did not.
  absl::Status fault;
  // The agent has not been given the changed part, nor the reply's end.
  std::optional<Change> change;
};

// Unless the reply is whole and the provider's own, the agent's response is left unfinished, which
// cuts it off. The proxy hangs if for `hang_timeout` it waits for neither the provider nor the
// agent.
Delivery Deliver(Exchange& exchange, HttpClient& proxy, const std::string& target,
                 absl::Duration hang_timeout, HttpStream& agent);

}  // namespace perch
