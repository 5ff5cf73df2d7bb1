#include "supervisor/api/serve.h"

#include <fcntl.h>
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/server.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "supervisor/api/api_server.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/scrape.h"
#include "supervisor/cluster/cluster_node.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

constexpr rlim_t kWantedDescriptors = 65536;
constexpr std::chrono::milliseconds kShutdownGrace(50);
constexpr timespec kSocketCheckInterval{.tv_sec = 2};
constexpr unsigned kMaxStopSeconds = 3;

absl::StatusOr<UniqueFd> LockHome(const Home& home) {
  PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(home.directory));
  PERCH_ASSIGN_OR_RETURN(UniqueFd lock, OpenFile(home.lock_file(), O_RDWR | O_CREAT));
  PERCH_ASSIGN_OR_RETURN(const bool locked, TryLock(lock.get()));
  if (locked) return lock;
  return absl::AlreadyExistsError(
      absl::StrCat("another daemon is already running in ", home.directory));
}

// Each unfinished session takes one descriptor, and each client another.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kWantedDescriptors));
  setrlimit(RLIMIT_NOFILE, &limit);
}

void LogLibraryMessage(absl::string_view library, absl::string_view file, int line,
                       absl::string_view message) {
  // A stranger can cause one with each handshake.
  static std::atomic<int64_t> last_second = 0;
  const int64_t second = absl::ToUnixSeconds(absl::Now());
  if (last_second.exchange(second) == second) return;
  LogWarning("library message", {{"library", library},
                                 {"file", file.substr(file.rfind('/') + 1)},
                                 {"line", absl::StrCat(line)},
                                 {"cause", message}});
}

// The libraries' own lines would have another format, and can quote what a client sent.
void TakeOverLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogLibraryMessage("grpc", entry->file, entry->line, entry->message);
  });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char* file, int line, const std::string& message) {
        LogLibraryMessage("protobuf", file, line, message);
      });
}

// Threads inherit the mask, so these signals reach AwaitStop alone.
sigset_t BlockControlSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A reader of the log may go away, and a file may reach its size limit.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Whoever started us may have ignored it, and then no child could be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  return signals;
}

bool IsStopPending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

// Also returns once the socket is deleted: no client could reach this daemon, and its lock would
// keep out the next. So a throw-away home leaves no daemon behind either.
void AwaitStop(const sigset_t& signals, int home_fd, const std::function<void()>& reload) {
  while (true) {
    const int signal = sigtimedwait(&signals, nullptr, &kSocketCheckInterval);
    if (signal == SIGHUP) {
      reload();
    } else if (signal > 0) {
      return;
    } else if (faccessat(home_fd, kSocketName, F_OK, 0) != 0 && errno == ENOENT) {
      return LogWarning("the socket was deleted");
    }
  }
}

// A long checkout or seal is safe to interrupt, and the next daemon is waiting for the lock.
void ExitSoonAnyway() {
  std::signal(SIGALRM, [](int) { _exit(0); });
  alarm(kMaxStopSeconds);
}

// Lets `systemctl start` return. Without systemd there is nobody to tell.
void ReportReady() {
  const std::string path = ValueOf(CurrentEnvironment(), "NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  constexpr absl::string_view kReady = "READY=1";
  if (sendto(sender.get(), kReady.data(), kReady.size(), 0, reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + path.size()) < 0) {
    LogWarning("cannot report readiness", {{"cause", ErrnoError("NOTIFY_SOCKET").message()}});
  }
}

}  // namespace

absl::Status Serve(const Home& home) {
  PERCH_RETURN_IF_ERROR(home.CheckOwnedFor("serve"));
  const sigset_t signals = BlockControlSignals();
  RaiseDescriptorLimit();
  // Otherwise each of dozens of threads keeps the large buffers that it once used.
  mallopt(M_ARENA_MAX, 2);
  PERCH_ASSIGN_OR_RETURN(Config config, LoadConfig(home.config_file));
  SetLogFormat(config.logs_json);
  TakeOverLibraryLogs();
  PERCH_ASSIGN_OR_RETURN(const UniqueFd lock, LockHome(home));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd home_fd, OpenDirectory(home.directory));
  PERCH_ASSIGN_OR_RETURN(const std::unique_ptr<Services> services,
                         Services::Open(home, std::move(config)));
  SessionManager manager(*services);
  Scraper scraper(*services, manager, DaemonMetrics());
  std::unique_ptr<ClusterNode> cluster;
  const absl::Cleanup stop_threads = [&services] { services->Stop(); };
  PERCH_ASSIGN_OR_RETURN(cluster, ClusterNode::Open(*services, manager, IsStopPending));

  // Recovery is the loop's first task, so every call comes after it. It waits for the socket, since
  // the umask is the whole process's.
  std::promise<bool> listening;
  std::promise<absl::Status> recovered;
  services->loop.Post([&] {
    recovered.set_value(listening.get_future().get() ? manager.Recover() : absl::OkStatus());
  });
  Dashboard dashboard(services->config().http, *services->database, services->tokens,
                      {.api_address = "unix:" + PathThroughFd(home_fd.get(), kSocketName),
                       .metrics = [&] { return scraper.Scrape(); },
                       .health = [&] { return services->CheckStore(); }});
  std::string tcp_address;
  const std::vector handlers = {MakeAccessService(*services),
                                MakeSessionService(*services, manager),
                                MakeArtifactService(*services),
                                MakeCanaryService(*services),
                                MakeClusterService(*services),
                                MakeStyleService(*services),
                                MakeBackupService(*services),
                                MakeDaemonService(*services, manager, dashboard, tcp_address)};
  const auto api = cluster != nullptr ? cluster->Serve(handlers) : handlers;
  const absl::Cleanup leave_cluster = [&cluster] {
    if (cluster != nullptr) cluster->Stop();
  };
  const absl::StatusOr<std::unique_ptr<grpc::Server>> server =
      api.ok() ? StartApiServer(*services, home_fd.get(), *api, tcp_address) : api.status();
  listening.set_value(server.ok());
  absl::Status status = recovered.get_future().get();
  PERCH_RETURN_IF_ERROR(server.status());

  if (status.ok()) {
    if (cluster != nullptr) cluster->Start();
    const v1::HttpStatus http = dashboard.Listen();
    if (http.url().empty() && !services->config().http.listen.host.empty()) {
      LogWarning("no dashboard or metrics", {{"cause", http.error()}});
    }
    LogInfo("serving", {{"version", PERCH_VERSION},
                        {"pid", absl::StrCat(getpid())},
                        {"tcp", tcp_address.empty() ? "off" : "on"},
                        {"containment", v1::Containment_Name(services->containment)}});
    ReportReady();
    AwaitStop(signals, home_fd.get(),
              [&] { services->loop.Post([&manager] { manager.ReloadConfig().IgnoreError(); }); });
    LogInfo("stopping");
    ExitSoonAnyway();
  }
  if (cluster != nullptr) cluster->BeginStop();
  (*server)->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  return status;
}

}  // namespace perch
