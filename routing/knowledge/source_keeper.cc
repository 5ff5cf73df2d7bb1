#include "routing/knowledge/source_keeper.h"

#include <poll.h>

#include <array>

#include "absl/time/clock.h"
#include "base/files.h"
#include "base/format_version.h"
#include "base/process.h"
#include "base/steady_time.h"
#include "base/unix_socket.h"

namespace perch {
namespace {

// Longer than a keeper that is leaving gives its server to exit.
constexpr absl::Duration kPatience = absl::Seconds(15);

// Empty if no keeper answers.
std::string Greeting(int directory) {
  const absl::StatusOr<UniqueFd> socket = ConnectAt(directory, kSourceSocketName);
  if (!socket.ok()) return "";
  pollfd watched{socket->get(), POLLIN};
  std::array<char, 16> line{};
  if (poll(&watched, 1, 1000) <= 0 || read(socket->get(), line.data(), line.size() - 1) <= 0)
    return "";
  return line.data();
}

}  // namespace

absl::StatusOr<pid_t> EnsureSourceKeeper(const std::string& program, const Environment& environment,
                                         const std::string& directory,
                                         const std::string& token_digest,
                                         const gateway::v1::SourceKeeperPlan& plan) {
  PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(directory)));
  PERCH_RETURN_IF_ERROR(MakeDirectory(directory));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd lock, OpenDirectory(directory));
  const std::string token_file = JoinPath(directory, "token-digest");
  for (const absl::Time deadline = SteadyNow() + kPatience; SteadyNow() < deadline;) {
    PERCH_ASSIGN_OR_RETURN(const bool locked, TryLock(lock.get()));
    if (locked) {
      PERCH_RETURN_IF_ERROR(WriteFile(token_file, token_digest));
      PERCH_ASSIGN_OR_RETURN(const UniqueFd listener, ListenAt(lock.get(), kSourceSocketName));
      PERCH_ASSIGN_OR_RETURN(const UniqueFd input, MemoryFile(plan.SerializeAsString()));
      static_assert(kSourceLockFd == 3 && kSourceListenerFd == 4);
      return Spawn({{program}, environment}, {input.get(), -1, -1, lock.get(), listener.get()});
    }
    if (const std::string version = Greeting(lock.get()); !version.empty()) {
      PERCH_RETURN_IF_ERROR(CheckVersion("its keeper's protocol", version, kSourceProtocolVersion));
      if (ReadFile(token_file, 1024).value_or("") == token_digest) return 0;
      return absl::FailedPreconditionError("its one server is running with another token");
    }
    absl::SleepFor(absl::Milliseconds(5));
  }
  return absl::UnavailableError("its last keeper or server neither answers nor exits");
}

}  // namespace perch
