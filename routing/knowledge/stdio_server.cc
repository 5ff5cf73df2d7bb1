#include "routing/knowledge/stdio_server.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "base/descendants.h"
#include "base/process.h"
#include "base/process_table.h"
#include "base/steady_time.h"
#include "routing/knowledge/json_rpc.h"
#include "routing/knowledge/source_keeper.h"

namespace perch {
namespace {

constexpr absl::Duration kExitTime = absl::Seconds(2);
constexpr std::chrono::milliseconds kCheckInterval(50);

// A socket in place of a pipe. Only our end does not block.
absl::Status MakeChannel(UniqueFd& ours, UniqueFd& its) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("socketpair");
  }
  ours.Reset(ends[0]);
  its.Reset(ends[1]);
  return fcntl(ours.get(), F_SETFL, O_NONBLOCK) == 0 ? absl::OkStatus() : ErrnoError("fcntl");
}

}  // namespace

absl::StatusOr<std::unique_ptr<StdioServer>> StdioServer::Start(
    const gateway::v1::SourceKeeperPlan& plan) {
  Program program{.argv = {plan.argv().begin(), plan.argv().end()}, .directory = plan.directory()};
  for (const std::string& entry : plan.environment()) AddEntry(entry, program.environment);
  std::unique_ptr<StdioServer> server;
  {
    std::array<UniqueFd, 2> ours;
    std::array<UniqueFd, 2> its;
    PERCH_RETURN_IF_ERROR(MakeChannel(ours[0], its[0]));
    PERCH_RETURN_IF_ERROR(MakeChannel(ours[1], its[1]));
    // Its stderr is dropped, since it may quote content. It shares the lock, so that no second
    // server starts beside one whose keeper was killed.
    PERCH_ASSIGN_OR_RETURN(const pid_t pid,
                           Spawn(program, {its[0].get(), its[1].get(), -1, kSourceLockFd}));
    server.reset(new StdioServer(plan, pid, std::move(ours[0]), std::move(ours[1])));
  }
  const auto version =
      AgreedVersion(server->Call("initialize", InitializeParameters(), [] { return true; }));
  PERCH_RETURN_IF_ERROR(
      WithContext("its command did not start (run it yourself to see why)", version.status()));
  PERCH_RETURN_IF_ERROR(server->Write(InitializedNotification()));
  return server;
}

StdioServer::StdioServer(const gateway::v1::SourceKeeperPlan& plan, pid_t pid, UniqueFd input,
                         UniqueFd output)
    : timeout_(absl::Milliseconds(plan.timeout_ms())),
      pid_(pid),
      input_(std::move(input)),
      output_(std::move(output)) {
  input_.socket().set_patience({.limit = timeout_});
  reader_ = std::thread([this] { ReadUntilItEnds(); });
}

StdioServer::~StdioServer() {
  Stop();
  reader_.join();
}

void StdioServer::Stop() {
  std::call_once(stopped_, [this] {
    shutdown(input_.socket().fd(), SHUT_RDWR);
    if (!AwaitExit(pid_, kExitTime) && kill(-pid_, SIGTERM) == 0) AwaitExit(pid_, kExitTime);
    KillDescendants();
    shutdown(output_.socket().fd(), SHUT_RDWR);
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  });
}

bool StdioServer::has_ended() const {
  const std::lock_guard lock(mutex_);
  return has_ended_;
}

SourceAnswer StdioServer::Call(absl::string_view method, absl::string_view parameters,
                               const std::function<bool()>& is_wanted) {
  std::unique_lock lock(mutex_);
  const uint64_t id = ++last_id_;
  const std::optional<SourceAnswer>& slot = awaited_[id];
  lock.unlock();
  const absl::Status sent = Write(RpcRequest(id, method, parameters));
  const absl::Time deadline = SteadyNow() + timeout_;
  lock.lock();
  while (sent.ok() && !slot && !has_ended_ && SteadyNow() < deadline && is_wanted()) {
    changed_.wait_for(lock, kCheckInterval);
  }
  std::optional<SourceAnswer> answer = std::move(awaited_.extract(id).mapped());
  const bool has_ended = has_ended_;
  // Half a line would spoil the next.
  has_ended_ |= !sent.ok();
  lock.unlock();
  if (answer) return *std::move(answer);
  if (!sent.ok())
    return SourceAnswer::NotDone(absl::UnavailableError("its server does not read its input"));
  if (has_ended)
    return SourceAnswer::Unknown(absl::UnavailableError("its server exited before it answered"));
  if (method != "initialize") Write(CancelNotification(id)).IgnoreError();
  return SourceAnswer::Unknown(TimedOut(timeout_));
}

absl::Status StdioServer::Write(absl::string_view line) {
  const std::lock_guard lock(input_mutex_);
  return input_.Write(line);
}

void StdioServer::ReadUntilItEnds() {
  for (absl::StatusOr<std::string> line = output_.Read(); line.ok(); line = output_.Read()) {
    const JsonDocument document(*std::move(line));
    const JsonSpan message = document.root();
    if (!message["id"]) continue;
    if (message["method"]) {
      Write(ResponseToServer(message)).IgnoreError();
      continue;
    }
    const std::lock_guard lock(mutex_);
    const auto slot = awaited_.find(message["id"].Count());
    if (slot != awaited_.end()) slot->second = SourceAnswer::Of(message);
    changed_.notify_all();
  }
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

}  // namespace perch
