#include "routing/paths/virtual_environment.h"

#include <fcntl.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/sha256.h"
#include "routing/paths/manifest.h"

namespace perch {
namespace {

constexpr char kInterpreter[] = "bin/python";
constexpr size_t kDigestLength = 64;
constexpr int kAttempts = 3;
// Longer than a step of the clock that stamps files: a jiffy, or FAT's two seconds.
constexpr absl::Duration kFineTick = absl::Milliseconds(25);
constexpr absl::Duration kCoarseTick = absl::Milliseconds(2025);
constexpr absl::Duration kLockPatience = absl::Seconds(30);

// A record is the stamp followed by the digest. Anything else is no record.
std::optional<std::string> RecallDigest(const std::string& record, const std::string& stamp) {
  const std::string text = ReadFile(record, 2 * kDigestLength).value_or("");
  absl::string_view digest = text;
  if (!absl::ConsumePrefix(&digest, stamp) || digest.size() != kDigestLength) return std::nullopt;
  return std::string(digest);
}

// Lets one process hash while the others wait for its record. Gives up on a holder that is stuck.
absl::StatusOr<UniqueFd> LockRecord(const std::string& record) {
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(ParentOf(record)));
  PERCH_ASSIGN_OR_RETURN(UniqueFd lock, OpenFile(record + ".lock", O_RDWR | O_CREAT));
  for (absl::Duration waited; waited < kLockPatience; waited += kFineTick) {
    PERCH_ASSIGN_OR_RETURN(const bool taken, TryLock(lock.get()));
    if (taken) return lock;
    absl::SleepFor(kFineTick);
  }
  return absl::DeadlineExceededError("the record is locked");
}

}  // namespace

std::optional<std::string> VirtualEnvironment::RootOf(const std::string& script) {
  const std::string directory = ParentOf(script);
  std::string root = ParentOf(directory);
  if (!absl::EndsWith(directory, "/bin") || !PathExists(JoinPath(root, "pyvenv.cfg"))) {
    return std::nullopt;
  }
  return root;
}

absl::StatusOr<VirtualEnvironment> VirtualEnvironment::Hash(const std::string& root,
                                                            const std::string& cache_directory) {
  if (const auto python = FindProgram(JoinPath(root, kInterpreter), "", "/"); !python.ok()) {
    return WithContext("the virtual environment has no interpreter", python.status());
  }
  const auto result = [&](const ManifestStamp& stamp, const std::string& digest) {
    VirtualEnvironment environment;
    environment.root_ = root;
    environment.cache_directory_ = cache_directory;
    environment.stamp_ = stamp.digest;
    environment.digest_ = digest;
    return environment;
  };

  const std::string record = JoinPath(cache_directory, Sha256Hex(root));
  PERCH_ASSIGN_OR_RETURN(ManifestStamp stamp, StampOfManifest(root));
  if (const auto digest = RecallDigest(record, stamp.digest)) return result(stamp, *digest);
  const absl::StatusOr<UniqueFd> lock = LockRecord(record);

  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (const auto digest = RecallDigest(record, stamp.digest)) return result(stamp, *digest);
    // A write in the same tick as the one before it leaves the stamp alone. After this wait, any
    // write has either happened, and gets hashed, or will change the stamp.
    absl::SleepFor(stamp.has_coarse_times ? kCoarseTick : kFineTick);
    const absl::StatusOr<std::string> digest = DigestOfManifest(root);
    PERCH_ASSIGN_OR_RETURN(ManifestStamp after, StampOfManifest(root));
    if (after.digest == stamp.digest) {
      PERCH_RETURN_IF_ERROR(digest.status());
      if (lock.ok()) PublishFile(record, stamp.digest + *digest).IgnoreError();
      return result(stamp, *digest);
    }
    stamp = std::move(after);
  }
  return absl::AbortedError(
      absl::StrCat("the virtual environment ", root, " keeps changing while it is hashed"));
}

Program VirtualEnvironment::Wrap(const std::string& script, Program program) const {
  program.argv.insert(program.argv.begin(), {JoinPath(root_, kInterpreter), "-s", script});
  std::erase_if(program.environment,
                [](const auto& variable) { return variable.first.starts_with("PYTHON"); });
  // Variables, since Python passes its -X options to none of its own child processes.
  program.environment["PYTHONPYCACHEPREFIX"] = JoinPath(cache_directory_, "bytecode/" + digest_);
  program.environment["PYTHONSAFEPATH"] = "1";
  return program;
}

absl::Status VirtualEnvironment::CheckUnchanged() const {
  const absl::StatusOr<ManifestStamp> stamp = StampOfManifest(root_);
  if (stamp.ok() && stamp->digest == stamp_) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the virtual environment ", root_,
                                          " has changed since it was verified",
                                          stamp.ok() ? "" : ": ", stamp.status().message()));
}

}  // namespace perch
