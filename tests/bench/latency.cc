// bench-latency SOCKET SCRATCH ROUNDS
// Times /bin/true from StartSession to its terminal state, in turns with the floor: the work that
// the launch protocol cannot do without. Prints the medians in milliseconds, as JSON.

#include <fcntl.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/database.h"
#include "base/files.h"
#include "base/process.h"
#include "perch/v1/daemon_service.grpc.pb.h"
#include "perch/v1/session_service.grpc.pb.h"

namespace perch {
namespace {

void Must(const absl::Status& status) { PERCH_CHECK(status.ok()); }

void RunSession(v1::SessionService::Stub& stub, const std::string& key) {
  v1::StartSessionRequest start;
  start.set_key(key);
  start.mutable_spec()->mutable_command()->add_argv("/bin/true");
  start.mutable_spec()->mutable_workspace()->set_directory("/");
  v1::StartSessionResponse started;
  grpc::ClientContext first;
  PERCH_CHECK(stub.StartSession(&first, start, &started).ok());
  v1::WaitSessionRequest wait;
  wait.set_id(started.session().id());
  v1::WaitSessionResponse ended;
  grpc::ClientContext second;
  PERCH_CHECK(stub.WaitSession(&second, wait, &ended).ok());
  PERCH_CHECK(ended.session().state() == v1::SESSION_STATE_SUCCEEDED);
}

void CallOnce(v1::DaemonService::Stub& stub) {
  v1::GetStatusResponse response;
  grpc::ClientContext context;
  PERCH_CHECK(stub.GetStatus(&context, {}, &response).ok());
}

// In place of the keeper and the executor, the smallest program that there is.
void SpawnTwice() {
  for (int count = 0; count < 2; ++count) {
    waitpid(Spawn({{"/bin/true"}}, {-1, -1, -1}).value(), nullptr, 0);
  }
}

// The claim, the start marker, the exit file and the result.
void SyncAsTheProtocolDoes(Database& database, const std::string& directory) {
  Batch batch;
  batch.Put(directory, "record");
  Must(database.Write(batch, Durability::kSynced));
  Must(MakeDirectory(directory));
  Must(SyncFile(OpenFile(JoinPath(directory, "started"), O_WRONLY | O_CREAT | O_EXCL)->get()));
  Must(SyncDirectory(directory));
  Must(SyncDirectory(ParentOf(directory)));
  Must(PublishFile(JoinPath(directory, "exit"), "status"));
  Must(database.Write(batch, Durability::kSynced));
}

void Run(const std::string& socket, const std::string& scratch, int rounds) {
  const auto channel = grpc::CreateChannel("unix:" + socket, grpc::InsecureChannelCredentials());
  v1::SessionService::Stub sessions(channel);
  v1::DaemonService::Stub daemon(channel);
  const std::unique_ptr<Database> database = Database::Open(JoinPath(scratch, "db")).value();

  std::map<std::string, std::vector<double>> samples;
  const auto time = [&samples](const char* name, const auto& work) {
    const absl::Time start = absl::Now();
    work();
    return samples[name].emplace_back(absl::ToDoubleMilliseconds(absl::Now() - start));
  };
  // Each side starts on an idle machine: the other's clean-up does not count against it.
  const absl::Duration settle = absl::Milliseconds(10);
  for (int round = 0; round < rounds; ++round) {
    const std::string name = absl::StrCat("round-", round);
    time("perch", [&] { RunSession(sessions, name); });
    absl::SleepFor(settle);
    time("floor", [&] {
      time("rpc", [&] { CallOnce(daemon); });
      time("spawns", SpawnTwice);
      time("syncs", [&] { SyncAsTheProtocolDoes(*database, JoinPath(scratch, name)); });
    });
    Must(RemoveTree(JoinPath(scratch, name)));
    absl::SleepFor(settle);
  }

  const char* separator = "{";
  for (auto& [name, values] : samples) {
    std::ranges::sort(values);
    std::printf("%s\"%s\": %.3f", std::exchange(separator, ", "), name.c_str(),
                values[values.size() / 2]);
  }
  std::puts("}");
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  PERCH_CHECK(argc == 4);
  perch::Run(argv[1], argv[2], std::stoi(argv[3]));
}
