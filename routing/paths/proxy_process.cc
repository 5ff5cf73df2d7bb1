#include "routing/paths/proxy_process.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/descendants.h"
#include "base/files.h"
#include "base/process_table.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "policy/environment.h"
#include "routing/http/socket_owner.h"
#include "routing/paths/pinned_program.h"

namespace perch {
namespace {

constexpr size_t kLogTailBytes = 64 << 10;
constexpr int kReadyIntervalMs = 20;
// Under the five seconds after which Headroom's server closes an idle connection.
constexpr absl::Duration kMaxIdle = absl::Seconds(1);
// Caveman drains for at most five seconds.
constexpr absl::Duration kDrainTime = absl::Seconds(6);

PathFault FaultOf(const absl::Status& status) {
  return {absl::IsNotFound(status)   ? v1::PATH_REASON_PROXY_UNAVAILABLE
          : absl::IsDataLoss(status) ? v1::PATH_REASON_DIGEST_MISMATCH
                                     : v1::PATH_REASON_PROXY_START_FAILED,
          std::string(status.message())};
}

}  // namespace

ProxyProcess::ProxyProcess(const gateway::v1::Proxy& plan, std::string directory, Url upstream)
    : plan_(plan), directory_(std::move(directory)), upstream_(std::move(upstream)) {}

std::string ProxyProcess::name() const {
  return plan_.path() == v1::PATH_CAVEMAN ? "Caveman" : "Headroom";
}

std::optional<PathFault> ProxyProcess::Start(int abandoned) {
  const absl::StatusOr<PinnedProgram> pinned = PinnedProgram::Load(
      plan_.program().binary(), plan_.program().sha256(), plan_.cache_directory());
  const absl::Status spawned = [&] {
    PERCH_RETURN_IF_ERROR(pinned.status());
    PERCH_RETURN_IF_ERROR(MakeDirectory(directory_));
    PERCH_ASSIGN_OR_RETURN(const int port, ReservePort());
    client_.emplace(Url::Loopback(port), std::nullopt, kMaxIdle);
    const auto make = plan_.path() == v1::PATH_CAVEMAN ? MakeCavemanKind : MakeHeadroomKind;
    kind_ = make({plan_, directory_, port, upstream_});
    PERCH_ASSIGN_OR_RETURN(Program program, kind_->Prepare());
    program.environment.merge(CommonVariables());
    program.directory = directory_;
    PERCH_ASSIGN_OR_RETURN(
        log_, OpenFile(JoinPath(directory_, "output.log"), O_RDWR | O_CREAT | O_TRUNC | O_APPEND));
    PERCH_ASSIGN_OR_RETURN(pid_, pinned->Spawn(std::move(program), {-1, log_.get(), log_.get()}));
    exited_ = OpenPidFd(pid_);
    return exited_.valid() ? absl::OkStatus() : ErrnoError("pidfd_open");
  }();
  if (!spawned.ok()) return FaultOf(spawned);
  if (std::optional<PathFault> fault = AwaitReady(abandoned)) return fault;
  if (const absl::Status same = pinned->CheckUnchanged(); !same.ok()) return FaultOf(same);
  return std::nullopt;
}

// Neither proxy takes port 0. A socket that is bound and does not listen keeps the kernel from
// giving the port to anyone else, and still lets a server that asks for it have it.
absl::StatusOr<int> ProxyProcess::ReservePort() {
  reserved_port_.Reset(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int fd = reserved_port_.get();
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  if (fd < 0 || bind(fd, generic, size) != 0 || getsockname(fd, generic, &size) != 0 ||
      setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0) {
    return ErrnoError("cannot reserve a port");
  }
  return ntohs(address.sin_port);
}

Environment ProxyProcess::CommonVariables() const {
  const Environment own = CurrentEnvironment();
  // Only on a one-sided route does a proxy speak to anything but its gateway.
  Environment variables = plan_.allow_one_sided() ? NetworkVariables(own) : Environment();
  if (!variables.empty()) ExemptLoopback(variables);
  variables.insert({{"DO_NOT_TRACK", "1"},
                    {"HOME", directory_},
                    {"LANG", "C.UTF-8"},
                    {"PATH", "/usr/local/bin:/usr/bin:/bin"},
                    {"TMPDIR", directory_},
                    {kSessionIdVariable, ValueOf(own, kSessionIdVariable)}});
  return variables;
}

std::optional<PathFault> ProxyProcess::AwaitReady(int abandoned) {
  const absl::Duration timeout = absl::Milliseconds(plan_.start_timeout_ms());
  for (const absl::Time deadline = SteadyNow() + timeout; SteadyNow() < deadline;) {
    std::array<pollfd, 2> watched = {{{exited_.get(), POLLIN, 0}, {abandoned, POLLIN, 0}}};
    poll(watched.data(), watched.size(), kReadyIntervalMs);
    if (watched[1].revents != 0) break;
    if (watched[0].revents != 0) {
      const std::string log(absl::StripAsciiWhitespace(LogTail()));
      const std::string last_line = OneLine(log.substr(log.rfind('\n') + 1), 300);
      return PathFault{v1::PATH_REASON_PROXY_START_FAILED,
                       absl::StrCat("it ", HowItEnded(absl::ZeroDuration()), " before it was ready",
                                    last_line.empty() ? "" : ": ", last_line)};
    }
    std::optional<ProxyIdentity> identity = kind_->Identify(*client_);
    if (!identity) continue;
    version_ = OneLine(identity->version, 100);
    const bool is_ours = Owns(identity->pid) && !IsStrangersSocket(client_->url().port, 0);
    if (identity->fault || is_ours) return std::move(identity->fault);
    return PathFault{v1::PATH_REASON_PROXY_WRONG_IDENTITY,
                     "what answers on its port is not the process that was started"};
  }
  return PathFault{
      v1::PATH_REASON_PROXY_START_TIMEOUT,
      absl::StrCat("it was not ready within its start_timeout of ", absl::FormatDuration(timeout))};
}

bool ProxyProcess::Owns(pid_t pid) const {
  return pid == pid_ || std::ranges::any_of(DescendantsOf(pid_), [pid](const ProcessInfo& process) {
           return process.pid == pid;
         });
}

void ProxyProcess::Stop(bool keep_state) {
  if (pid_ == 0) return;
  if (keep_state && kill(-pid_, SIGTERM) == 0) AwaitExit(pid_, kDrainTime);
  // What outlasts this falls to the keeper's sweep.
  KillDescendants();
}

std::string ProxyProcess::HowItEnded(absl::Duration wait) const {
  pollfd watched{exited_.get(), POLLIN, 0};
  if (poll(&watched, 1, absl::ToInt64Milliseconds(wait)) <= 0) return "";
  siginfo_t end{};
  if (waitid(P_PID, pid_, &end, WEXITED | WNOWAIT | WNOHANG) != 0) return "ended";
  return absl::StrCat(end.si_code == CLD_EXITED ? "exited with code " : "was killed by signal ",
                      end.si_status);
}

std::string ProxyProcess::LogTail() const {
  if (!log_.valid()) return "";
  const uint64_t size = FileSize(log_.get()).value_or(0);
  const uint64_t length = std::min<uint64_t>(size, kLogTailBytes);
  return ReadAt(log_.get(), size - length, length).value_or("");
}

}  // namespace perch
