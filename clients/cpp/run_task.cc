// Has the default agent do a task in the current directory, and prints the result.
// Usage: run_task SOCKET KEY PROMPT
#include <grpcpp/create_channel.h>

#include <filesystem>
#include <iostream>

#include "perch/v1/session_service.grpc.pb.h"

namespace {

namespace v1 = perch::v1;

// With a key, a call that failed is safe to repeat: it never launches the agent twice.
grpc::Status RunToEnd(v1::SessionService::Stub& sessions, const v1::StartSessionRequest& start,
                      v1::WaitSessionResponse& ended) {
  grpc::ClientContext starting;
  v1::StartSessionResponse started;
  grpc::Status status = sessions.StartSession(&starting, start, &started);
  if (!status.ok()) return status;

  grpc::ClientContext waiting;
  v1::WaitSessionRequest wait;
  wait.set_id(started.session().id());
  return sessions.WaitSession(&waiting, wait, &ended);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "Usage: run_task SOCKET KEY PROMPT\n";
    return 2;
  }
  v1::SessionService::Stub sessions(
      grpc::CreateChannel(std::string("unix:") + argv[1], grpc::InsecureChannelCredentials()));

  v1::StartSessionRequest start;
  start.set_key(argv[2]);
  start.mutable_spec()->mutable_agent()->set_prompt(argv[3]);
  start.mutable_spec()->mutable_workspace()->set_directory(std::filesystem::current_path());

  v1::WaitSessionResponse ended;
  if (const grpc::Status status = RunToEnd(sessions, start, ended); !status.ok()) {
    std::cerr << status.error_message() << "\n";
    return 3;
  }
  const v1::Session& session = ended.session();
  std::cout << v1::SessionState_Name(session.state()) << "\n"
            << session.projection().text() << "\n";
  return session.state() == v1::SESSION_STATE_SUCCEEDED ? 0 : 1;
}
