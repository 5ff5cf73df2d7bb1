#include "policy/path_choice.h"

#include "absl/strings/str_cat.h"

namespace perch {

void AssignPath(const PathsConfig& config, v1::Session& session) {
  const v1::Path requested = session.spec().path();
  const bool named = requested != v1::PATH_UNSPECIFIED && requested != v1::PATH_AUTO;
  session.set_assigned_path(named ? requested : config.default_path);
  session.set_path(session.assigned_path());
  session.set_path_reason(named ? v1::PATH_REASON_REQUESTED : v1::PATH_REASON_DEFAULT);
}

std::optional<PathFault> CheckPairing(v1::Path path, const PathsConfig& config,
                                      const Pairing& pairing) {
  if (config.Of(path).program.binary.empty()) {
    const char* name = path == v1::PATH_CAVEMAN ? "caveman" : "headroom";
    return PathFault{v1::PATH_REASON_PROXY_UNAVAILABLE,
                     absl::StrCat("the config has no binary under [paths.", name, "]; `perch pin ",
                                  name, " BINARY` adds one")};
  }
  if (!pairing.proxy_in_use.empty()) {
    return PathFault{v1::PATH_REASON_ALREADY_PROXIED, pairing.proxy_in_use};
  }
  if (!pairing.obstacle.empty()) {
    return PathFault{v1::PATH_REASON_UNSUPPORTED_PAIRING, pairing.obstacle};
  }
  if (pairing.chatgpt_login && !config.allow_one_sided) {
    return PathFault{v1::PATH_REASON_ONE_SIDED_NOT_ALLOWED,
                     "a ChatGPT login can be neither shielded nor witnessed behind a proxy: use an "
                     "API key, or set allow_one_sided under [paths]"};
  }
  return std::nullopt;
}

void FallBack(const PathFault& fault, v1::Session& session) {
  if (session.path() == v1::PATH_DIRECT) return;
  session.set_path(v1::PATH_DIRECT);
  session.set_path_reason(fault.reason);
  session.set_path_detail(fault.detail);
}

}  // namespace perch
