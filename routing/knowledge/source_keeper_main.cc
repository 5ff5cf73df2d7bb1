// perch-source-keeper holds one stdio server for every session that uses it. It lets one write in
// at a time, with no read beside it, and exits when nobody has used it for a while.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdio>
#include <shared_mutex>

#include "absl/strings/str_cat.h"
#include "base/format_version.h"
#include "base/steady_time.h"
#include "routing/knowledge/source_keeper.h"
#include "routing/knowledge/stdio_server.h"

namespace perch {
namespace {

constexpr int kIdleCheckMs = 100;
// From the daemon's asking for it until a gateway has connected.
constexpr absl::Duration kGatewayWait = absl::Seconds(60);

std::string LineFor(const SourceAnswer& answer) {
  if (answer.answered()) {
    return absl::StrCat(answer.is_error ? R"({"error":)" : R"({"result":)", answer.json, "}");
  }
  const bool not_done = answer.outcome == v1::CALL_OUTCOME_NOT_DONE;
  return absl::StrCat(not_done ? R"({"not_done":)" : R"({"unknown":)",
                      JsonQuote(answer.fault.message()), R"(,"code":)", answer.fault.raw_code(),
                      "}");
}

class SourceKeeper {
 public:
  explicit SourceKeeper(gateway::v1::SourceKeeperPlan plan) : plan_(std::move(plan)) {}

  void Run() {
    while (connections_ > 0 || absl::ToUnixNanos(SteadyNow()) < leave_at_) {
      pollfd listener{kSourceListenerFd, POLLIN};
      poll(&listener, 1, kIdleCheckMs);
      UniqueFd connection(accept4(listener.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!connection.valid()) continue;
      ++connections_;
      std::thread([this, connection = std::move(connection)]() mutable {
        const bool was_gateway = Serve(LineSocket(std::move(connection)));
        // The daemon only connects, ahead of a gateway.
        const absl::Duration stay =
            was_gateway ? absl::Milliseconds(plan_.idle_ms()) : kGatewayWait;
        leave_at_ = absl::ToUnixNanos(SteadyNow() + stay);
        --connections_;
      }).detach();
    }
    // The lock stays until the server is gone, so the next keeper's never runs beside it.
    close(kSourceListenerFd);
    const std::lock_guard lock(server_mutex_);
    server_.reset();
  }

 private:
  // Returns whether the client asked anything.
  bool Serve(LineSocket client) {
    bool asked = false;
    for (absl::Status sent = client.Write(absl::StrCat(kSourceProtocolVersion)); sent.ok();
         asked = true) {
      absl::StatusOr<std::string> line = client.Read();
      if (!line.ok()) break;
      const JsonDocument request(*std::move(line));
      sent =
          client.Write(LineFor(Answer(request.root(), [&] { return client.socket().IsQuiet(); })));
    }
    return asked;
  }

  SourceAnswer Answer(JsonSpan request, const std::function<bool()>& is_wanted) {
    const bool is_write = request["id"].Count() == 1;
    std::unique_lock alone(turn_, std::defer_lock);
    std::shared_lock together(turn_, std::defer_lock);
    {
      // Held while waiting, so that a stream of reads cannot keep a write out.
      const auto deadline =
          std::chrono::system_clock::now() + std::chrono::milliseconds(plan_.timeout_ms());
      const std::unique_lock queue(queue_, deadline);
      if (!queue ||
          !(is_write ? alone.try_lock_until(deadline) : together.try_lock_until(deadline))) {
        return SourceAnswer::NotDone(
            absl::DeadlineExceededError("it was busy with other calls for its whole timeout"));
      }
    }
    const absl::StatusOr<std::shared_ptr<StdioServer>> server = RunningServer();
    if (!server.ok()) return SourceAnswer::NotDone(server.status());
    if (!is_wanted()) return SourceAnswer::NotDone(absl::CancelledError("cancelled"));
    // A write is seen to its end, or the server to its own, before anything else may run.
    SourceAnswer answer = (*server)->Call(request["method"].Text(), request["params"].raw(),
                                          [&] { return is_write || is_wanted(); });
    if (answer.answered()) return answer;
    const auto is_stuck = [&] {
      return is_wanted() && !(*server)->Call("ping", "{}", is_wanted).answered() && is_wanted();
    };
    if (is_write || is_stuck()) (*server)->Stop();
    return answer;
  }

  absl::StatusOr<std::shared_ptr<StdioServer>> RunningServer() {
    // As an answer, since nobody reads this program's stderr.
    PERCH_RETURN_IF_ERROR(
        CheckVersion("its keeper's plan", plan_.protocol_version(), kSourceProtocolVersion));
    const std::lock_guard lock(server_mutex_);
    if (server_ && !server_->has_ended()) return server_;
    if (server_) std::exchange(server_, nullptr)->Stop();
    PERCH_ASSIGN_OR_RETURN(server_, StdioServer::Start(plan_));
    return server_;
  }

  const gateway::v1::SourceKeeperPlan plan_;
  std::atomic<int> connections_ = 0;
  std::atomic<int64_t> leave_at_ = absl::ToUnixNanos(SteadyNow() + kGatewayWait);
  std::timed_mutex queue_;
  std::shared_timed_mutex turn_;
  std::mutex server_mutex_;
  std::shared_ptr<StdioServer> server_;
};

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  if (argc == 2 && absl::string_view(argv[1]) == "--version") {
    std::puts("perch-source-keeper " PERCH_VERSION);
    return 0;
  }
  perch::gateway::v1::SourceKeeperPlan plan;
  if (argc != 1 || fcntl(perch::kSourceLockFd, F_SETFD, FD_CLOEXEC) != 0 ||
      fcntl(perch::kSourceListenerFd, F_SETFD, FD_CLOEXEC) != 0 ||
      !plan.ParseFromFileDescriptor(STDIN_FILENO)) {
    std::fputs("perch-source-keeper is started by `perch serve`, for a stdio server\n", stderr);
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  static auto* const kKeeper = new perch::SourceKeeper(std::move(plan));
  kKeeper->Run();
  std::_Exit(0);
}
