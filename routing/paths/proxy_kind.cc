#include "routing/paths/proxy_kind.h"

#include "routing/wire/json.h"

namespace perch {

absl::StatusOr<std::string> NameProxyAt(HttpClient& server) {
  // Headroom first, since it relays a path that it does not know.
  for (const char* path : {"/livez", "/health/live"}) {
    absl::StatusOr<HttpClient::Answer> answer = server.Fetch(path, kProbeTimeout);
    if (absl::IsDeadlineExceeded(answer.status())) return answer.status();
    if (!answer.ok()) break;
    const JsonDocument health(std::move(answer->body));
    const absl::string_view service = health.root()["service"].word();
    if (service == "headroom-proxy") return "Headroom";
    if (service == "caveman-proxy") return "Caveman";
  }
  return "";
}

}  // namespace perch
