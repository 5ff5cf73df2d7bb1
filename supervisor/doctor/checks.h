// What `perch doctor` checks. To add a check, write its function, list it in kDoctorChecks, and
// give it a breaking case in tests/e2e/doctor_test.py.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/environment.h"
#include "perch/v1/cluster_service.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "policy/config.h"
#include "policy/home.h"

namespace perch {

// None quotes a credential.
struct Diagnosis {
  // Worth knowing, and no fault.
  static Diagnosis Note(std::string detail) { return {std::move(detail), "", true}; }
  bool ok() const { return fix.empty(); }

  std::string detail;
  // Every fault has one.
  std::string fix;
  bool is_note = false;
};
using Diagnoses = std::vector<Diagnosis>;

struct ScrubOutcome {
  // By ref, since a scrub that starts over finds the same damage again.
  std::map<std::string, v1::Damage> damaged;
  std::set<std::string> strays;
  uint64_t artifacts = 0;
  uint64_t bytes = 0;
  absl::Status status;
};

// The installation, as this process and its daemon see it.
struct Patient {
  const Home& home;
  Environment environment;
  // PERCH_ADDRESS.
  std::string address;
  absl::StatusOr<Config> config = absl::UnavailableError("it is on the daemon's machine");
  absl::StatusOr<v1::GetStatusResponse> status = absl::UnavailableError("it was not asked");
  // Empty without a cluster.
  absl::StatusOr<v1::ListNodesResponse> nodes = v1::ListNodesResponse();
  // Of the tenant that was asked for, and of each that the config names.
  std::map<std::string, v1::StoreStatus> stores;
  std::optional<ScrubOutcome> scrub;
};

// What must hold for a check to run.
enum class CheckNeeds {
  kAddress,
  // No PERCH_ADDRESS.
  kMachine,
  // That, and a config that loads.
  kConfig,
  // The daemon's status, from anywhere.
  kStatus,
  kScrub,
};

struct DoctorCheck {
  const char* name;
  const char* subject;
  CheckNeeds needs;
  // It may block for seconds. Different checks may run at once.
  Diagnoses (*run)(const Patient&);
};

Diagnoses DiagnoseConnection(const Patient& patient);
Diagnoses DiagnoseCredentials(const Patient& patient);
Diagnoses DiagnoseDaemon(const Patient& patient);
Diagnoses DiagnoseVersion(const Patient& patient);
Diagnoses DiagnoseWarnings(const Patient& patient);
Diagnoses DiagnoseStore(const Patient& patient);
Diagnoses DiagnoseQuota(const Patient& patient);
Diagnoses DiagnoseHttp(const Patient& patient);
Diagnoses DiagnoseArtifacts(const Patient& patient);
Diagnoses DiagnoseStrayFiles(const Patient& patient);
Diagnoses DiagnoseScrub(const Patient& patient);

Diagnoses DiagnoseConfig(const Patient& patient);
Diagnoses DiagnoseHome(const Patient& patient);
Diagnoses DiagnoseDisk(const Patient& patient);
Diagnoses DiagnoseJournal(const Patient& patient);
Diagnoses DiagnosePrograms(const Patient& patient);
Diagnoses DiagnoseContainment(const Patient& patient);
Diagnoses DiagnosePins(const Patient& patient);
Diagnoses DiagnoseTenants(const Patient& patient);

Diagnoses DiagnoseCertificate(const Patient& patient);
Diagnoses DiagnoseClusterCertificates(const Patient& patient);

Diagnoses DiagnoseNodes(const Patient& patient);
Diagnoses DiagnoseReleases(const Patient& patient);
Diagnoses DiagnoseArchive(const Patient& patient);

Diagnoses DiagnoseAgents(const Patient& patient);
Diagnoses DiagnoseLogins(const Patient& patient);
Diagnoses DiagnoseProxies(const Patient& patient);
Diagnoses DiagnoseSources(const Patient& patient);

// Causes come before their effects.
inline constexpr DoctorCheck kDoctorChecks[] = {
    {"connection", "The daemon at PERCH_ADDRESS answers", CheckNeeds::kAddress, DiagnoseConnection},
    {"credentials", "It accepts the token or certificate", CheckNeeds::kAddress,
     DiagnoseCredentials},
    {"config", "config.toml loads", CheckNeeds::kMachine, DiagnoseConfig},
    {"home", "The home is this user's alone", CheckNeeds::kMachine, DiagnoseHome},
    {"disk", "Its disk has room", CheckNeeds::kMachine, DiagnoseDisk},
    {"journal", "This release may open the journal", CheckNeeds::kMachine, DiagnoseJournal},
    {"program", "perch's other programs have its version", CheckNeeds::kMachine, DiagnosePrograms},
    {"containment", "The cgroup for sessions can be used", CheckNeeds::kConfig,
     DiagnoseContainment},
    {"certificate", "The API's certificate is valid, and for two more weeks", CheckNeeds::kConfig,
     DiagnoseCertificate},
    {"identity", "In a cluster: so are those for other nodes and for etcd", CheckNeeds::kConfig,
     DiagnoseClusterCertificates},
    {"tenant", "Tenants' directories and users exist", CheckNeeds::kConfig, DiagnoseTenants},
    {"daemon", "The daemon starts and answers", CheckNeeds::kMachine, DiagnoseDaemon},
    {"version", "It has this program's version", CheckNeeds::kStatus, DiagnoseVersion},
    {"warning", "It has no warning", CheckNeeds::kStatus, DiagnoseWarnings},
    {"store", "Its store takes new work", CheckNeeds::kStatus, DiagnoseStore},
    {"quota", "The tenant has a tenth of its quota left", CheckNeeds::kStatus, DiagnoseQuota},
    {"http", "The dashboard and /metrics have their address", CheckNeeds::kStatus, DiagnoseHttp},
    {"node", "In a cluster: each node answers, and has no problem", CheckNeeds::kStatus,
     DiagnoseNodes},
    {"release", "All nodes are of one release", CheckNeeds::kStatus, DiagnoseReleases},
    {"archive", "All have an archive or none, and keep up with it", CheckNeeds::kStatus,
     DiagnoseArchive},
    {"agent", "Agents are installed, and run", CheckNeeds::kConfig, DiagnoseAgents},
    {"auth", "Each says that it has a login or a key", CheckNeeds::kConfig, DiagnoseLogins},
    {"proxy", "None goes through a compression proxy already", CheckNeeds::kConfig,
     DiagnoseProxies},
    {"pin", "Proxies and helpers match their pins", CheckNeeds::kConfig, DiagnosePins},
    {"source", "Memory and Context sources list their tools", CheckNeeds::kConfig, DiagnoseSources},
    {"artifact", "With --scrub: each artifact reads back", CheckNeeds::kScrub, DiagnoseArtifacts},
    {"stray", "With --scrub: the journal knows each file", CheckNeeds::kScrub, DiagnoseStrayFiles},
    {"scrub", "With --scrub: the totals", CheckNeeds::kScrub, DiagnoseScrub},
};

}  // namespace perch
