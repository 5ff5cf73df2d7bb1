// Checks of what the daemon answered.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "supervisor/doctor/checks.h"

namespace perch {
namespace {

// A put is refused before the quota is reached, so a store is never quite full.
constexpr double kNearlyFull = 0.9;

std::string CauseOf(const Patient& patient) {
  return std::string(patient.status.status().message());
}

bool WasRefused(const Patient& patient) {
  const absl::Status& status = patient.status.status();
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         (absl::IsResourceExhausted(status) && absl::StartsWith(status.message(), "rate limit"));
}

}  // namespace

Diagnoses DiagnoseConnection(const Patient& patient) {
  if (patient.status.ok() || WasRefused(patient)) return {{patient.address + " answers"}};
  return {{CauseOf(patient),
           "check that a daemon listens at PERCH_ADDRESS, that its certificate has that name, and "
           "that PERCH_CA_FILE holds what `perch token authority` prints there"}};
}

Diagnoses DiagnoseCredentials(const Patient& patient) {
  if (patient.status.ok()) return {{"accepted"}};
  if (!WasRefused(patient)) return {};
  if (absl::IsResourceExhausted(patient.status.status())) {
    return {{CauseOf(patient), "wait, or give this caller a token of its own"}};
  }
  return {{CauseOf(patient),
           "set PERCH_TOKEN or PERCH_CERT_FILE to one that `perch token create` made for this "
           "tenant, and that `perch token ls` shows as live"}};
}

Diagnoses DiagnoseDaemon(const Patient& patient) {
  if (patient.status.ok()) return {{absl::StrCat("pid ", patient.status->pid())}};
  return {{CauseOf(patient),
           "remove that cause and run this again; the log is " + patient.home.log_file()}};
}

Diagnoses DiagnoseVersion(const Patient& patient) {
  const std::string& version = patient.status->version();
  if (version == PERCH_VERSION) return {{"the daemon is perch " PERCH_VERSION}};
  return {{absl::StrCat("the daemon is perch ", version, ", and this is perch " PERCH_VERSION),
           patient.address.empty() ? "run `perch stop`, or restart the service; sessions go on"
                                   : "install the same release on both sides"}};
}

Diagnoses DiagnoseWarnings(const Patient& patient) {
  Diagnoses found;
  for (const std::string& warning : patient.status->warnings()) {
    found.push_back(
        {warning, "deal with it; a change to the config then needs `perch reload` or a restart"});
  }
  return found;
}

Diagnoses DiagnoseStore(const Patient& patient) {
  if (patient.status->store_error().empty()) return {{"healthy"}};
  return {
      {patient.status->store_error(), "make room on the disk of the daemon's home, or repair it"}};
}

Diagnoses DiagnoseQuota(const Patient& patient) {
  Diagnoses found;
  for (const auto& [tenant, store] : patient.stores) {
    const std::string used = absl::StrCat(tenant, " has ", FormatSize(store.stored_bytes()));
    if (!store.has_quota_bytes()) {
      found.push_back({used + " stored, with no quota"});
      continue;
    }
    found.push_back({absl::StrCat(used, " of ", FormatSize(store.quota_bytes()), " stored")});
    if (static_cast<double>(store.stored_bytes()) >=
        kNearlyFull * static_cast<double>(store.quota_bytes())) {
      found.back().fix = absl::StrCat("make room, as with `perch purge --tenant ", tenant,
                                      " --older-than 7d`, or raise the quota in the config");
    }
  }
  return found;
}

Diagnoses DiagnoseHttp(const Patient& patient) {
  const v1::HttpStatus& http = patient.status->http();
  if (!http.url().empty()) return {{http.url()}};
  // From afar, a listener that is off on purpose looks like one that failed.
  if (!patient.config.ok()) return {};
  if (patient.config->http.listen.host.empty()) return {{"off"}};
  return {
      {http.error(), "free that address, or change http.listen in " + patient.home.config_file}};
}

Diagnoses DiagnoseArtifacts(const Patient& patient) {
  Diagnoses found;
  for (const auto& [ref, damage] : patient.scrub->damaged) {
    found.push_back({absl::StrCat(ref, ": ", damage.detail()),
                     absl::StrCat("restore it from a backup, or run `perch purge --tenant ",
                                  damage.tenant(), " ", ref, "`")});
  }
  return found;
}

Diagnoses DiagnoseStrayFiles(const Patient& patient) {
  Diagnoses found;
  for (const std::string& path : patient.scrub->strays) {
    found.push_back({path + " is not in the journal",
                     "restore the journal that has it, or read it with zstdcat and remove it"});
  }
  return found;
}

Diagnoses DiagnoseScrub(const Patient& patient) {
  const ScrubOutcome& scrub = *patient.scrub;
  if (!scrub.status.ok()) {
    return {{std::string(scrub.status.message()),
             absl::IsPermissionDenied(scrub.status) ? "use an operator's token" : "run it again"}};
  }
  return {
      {absl::StrCat("read ", scrub.artifacts, scrub.artifacts == 1 ? " artifact (" : " artifacts (",
                    FormatSize(scrub.bytes), "), ", scrub.damaged.size(), " damaged"),
       scrub.damaged.empty()
           ? ""
           : "deal with each artifact above; a pinned one needs `perch keep --release` first"}};
}

}  // namespace perch
