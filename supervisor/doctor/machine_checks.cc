// Checks of the daemon's machine. None needs a daemon.
#include <fcntl.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/environment.h"
#include "routing/paths/pin_check.h"
#include "supervisor/doctor/checks.h"
#include "supervisor/sessions/journal.h"
#include "supervisor/sessions/session_user.h"

namespace perch {
namespace {

// Below this, a put of any size worth storing is refused.
constexpr uint64_t kLowDiskBytes = 64 << 20;

// The home, or the directory in which it will be made.
std::string NearestDirectory(const Home& home) {
  std::string path = home.directory;
  while (!PathExists(path) && path != "/") path = ParentOf(path);
  return path;
}

Diagnosis DiagnoseProgram(const std::string& directory, const std::string& name,
                          const Environment& environment) {
  const std::string fix = absl::StrCat("install all of perch " PERCH_VERSION " in ", directory);
  const absl::StatusOr<std::string> path = FindProgram(JoinPath(directory, name), "", "/");
  if (!path.ok()) return {std::string(path.status().message()), fix};
  const absl::StatusOr<Finished> run = RunProgram(
      {{*path, "--version"}, ServiceVariables(environment)}, {.timeout = absl::Seconds(30)});
  if (!run.ok()) return {absl::StrCat(*path, ": ", run.status().message()), fix};
  const std::string said = OneLine(run->exit_code == 0 ? run->output : run->errors, 200);
  if (said == name + " " PERCH_VERSION) return {said};
  return {absl::StrCat(*path, " is not of this release: it says \"", said, "\""), fix};
}

Diagnosis DiagnosePin(const PinCheck& check) {
  const std::string subject = absl::StrCat(check.name, ": ", check.pin.binary);
  const std::string command = absl::StrCat("`perch pin ", check.name);
  if (check.matches()) return {subject + " matches"};
  if (!check.error.empty()) {
    return {absl::StrCat(check.name, ": ", check.error),
            absl::StrCat("correct that, or name another program with ", command, " BINARY`")};
  }
  return {
      absl::StrCat(subject, " has SHA-256 ", check.found, ", but ",
                   check.pin.sha256.empty() ? "there is no pin" : "the pin is ", check.pin.sha256),
      absl::StrCat("if you trust this program, run ", command, "`")};
}

Diagnosis DiagnoseUser(const Patient& patient, const std::string& tenant, const std::string& user) {
  if (user.empty()) return {tenant + " runs as the daemon's user"};
  const std::string key = absl::StrCat("tenants.", tenant, ".user");
  if (const absl::Status found = FindUnixUser(user).status(); !found.ok()) {
    return {absl::StrCat(key, ", \"", user, "\": ", found.message()),
            absl::StrCat("make that user with `useradd --create-home`, or correct ", key)};
  }
  // A service has capabilities that its user's shell lacks.
  if (!CheckCanSwitchUsers().ok()) {
    return Diagnosis::Note(absl::StrCat(tenant, ": ", user, " exists; `perch run --tenant ", tenant,
                                        " -- id` shows whether the daemon can become it"));
  }
  const absl::Status fit = UserOfTenant(*patient.config, patient.home, tenant).status();
  if (fit.ok()) return {absl::StrCat(tenant, " runs as ", user)};
  return {std::string(fit.message()), "change that, or name another user in " + key};
}

}  // namespace

Diagnoses DiagnoseConfig(const Patient& patient) {
  const std::string& path = patient.home.config_file;
  if (patient.config.ok()) return {{PathExists(path) ? path : "the defaults; there is no " + path}};
  return {{std::string(patient.config.status().message()),
           absl::StrCat("correct ", path, "; the checks that depend on it did not run")}};
}

Diagnoses DiagnoseHome(const Patient& patient) {
  const std::string& home = patient.home.directory;
  const std::string path = NearestDirectory(patient.home);
  const std::string elsewhere = "set PERCH_HOME to a directory that this user can write";
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return {{std::string(ErrnoError(path).message()), elsewhere}};
  if (!S_ISDIR(info.st_mode)) return {{path + " is not a directory", elsewhere}};
  if (path == home && info.st_uid != geteuid() && !patient.home.is_service) {
    return {{absl::StrCat(home, " belongs to user ", info.st_uid, ", and this is user ", geteuid()),
             "run this as that user, or set PERCH_ADDRESS to reach that user's daemon"}};
  }
  if (access(path.c_str(), W_OK | X_OK) != 0) {
    return {{std::string(ErrnoError(path).message()), elsewhere}};
  }
  if (path == home && (info.st_mode & S_IWOTH) != 0) {
    return {
        {absl::StrCat("any user can write to ", home, ", and so replace its socket or its store"),
         absl::StrCat("run `chmod o-w ", home, "`")}};
  }
  if (path != home || info.st_uid == geteuid()) return {{home}};
  return {Diagnosis::Note(home + " is the service's; the agents below are checked as this user, "
                                 "and `sudo -u perch perch doctor` checks them as the service's")};
}

Diagnoses DiagnoseDisk(const Patient& patient) {
  const std::string path = NearestDirectory(patient.home);
  const absl::StatusOr<uint64_t> free_bytes = FreeBytes(path);
  if (!free_bytes.ok())
    return {{std::string(free_bytes.status().message()), "repair or mount that disk"}};
  Diagnosis found{FormatSize(*free_bytes) + " free"};
  if (*free_bytes < kLowDiskBytes) {
    found.fix = absl::StrCat("free ", FormatSize(kLowDiskBytes), " or more on the disk of ", path,
                             ", as with `perch purge --older-than 7d`");
  }
  return {found};
}

Diagnoses DiagnoseJournal(const Patient& patient) {
  const absl::Status status = Journal::CheckHome(patient.home);
  if (status.ok()) return {{patient.home.journal()}};
  return {{std::string(status.message()),
           "do that, or set PERCH_HOME to a new directory and run `perch restore FILE`"}};
}

Diagnoses DiagnosePrograms(const Patient& patient) {
  const std::string directory = ParentOf(OwnProgramPath().value_or("/"));
  Diagnoses found;
  for (const char* name : {"perch-keeper", "perch-gateway", "perch-source-keeper"}) {
    found.push_back(DiagnoseProgram(directory, name, patient.environment));
  }
  return found;
}

Diagnoses DiagnoseContainment(const Patient& patient) {
  const std::string& setting = patient.config->limits.cgroup;
  if (setting != "auto" && setting != "off") {
    const std::string file = JoinPath(setting, "cgroup.procs");
    if (access(file.c_str(), W_OK) != 0) {
      return {
          {absl::StrCat("limits.cgroup is not a cgroup v2 directory of this user's: ",
                        ErrnoError(file).message()),
           "name one that is delegated to this user, as by systemd's Delegate=yes, or \"auto\""}};
    }
  }
  if (!patient.status.ok()) return {};
  switch (patient.status->containment()) {
    case v1::CONTAINMENT_CGROUP_WITH_LIMITS:
      return {{"a cgroup for each session, with limits that the kernel enforces"}};
    case v1::CONTAINMENT_CGROUP:
      return {{"a cgroup for each session; memory and processes are limited by polling"}};
    default:
      return {
          Diagnosis::Note("no cgroup, so a process that hides can outlive a keeper that is "
                          "killed; limits.cgroup takes a delegated one")};
  }
}

Diagnoses DiagnosePins(const Patient& patient) {
  Diagnoses found;
  for (const PinSlot& slot : kPinSlots) {
    const PinCheck check = CheckPin(slot, *patient.config, patient.home);
    if (check.is_configured()) found.push_back(DiagnosePin(check));
  }
  return found;
}

Diagnoses DiagnoseTenants(const Patient& patient) {
  Diagnoses found;
  for (const auto& [name, tenant] : patient.config->tenants) {
    found.push_back(DiagnoseUser(patient, name, tenant.user));
    for (const std::string& directory : tenant.directories) {
      const absl::Status status = OpenFile(directory, O_PATH | O_DIRECTORY).status();
      // One in a tenant's own home is rightly out of this user's sight.
      if (status.ok() || (absl::IsPermissionDenied(status) && !tenant.user.empty())) continue;
      found.push_back(
          {absl::StrCat(name, ": ", status.message()),
           absl::StrCat("create it, or take it out of tenants.", name, ".directories")});
    }
  }
  return found;
}

}  // namespace perch
