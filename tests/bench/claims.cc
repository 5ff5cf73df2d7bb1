// bench-claims PLAN ROUNDS
// Times StartSession in several ways, in turns with bare etcd transactions of a claim's shape.
// Prints every time in milliseconds, as JSON. cluster_benchmarks.py writes the plan.

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/steady_time.h"
#include "perch/v1/session_service.grpc.pb.h"
#include "supervisor/cluster/layout.h"
#include "supervisor/cluster/transaction.h"

namespace perch {
namespace {

using nlohmann::json;
// Does one round's work under a new key, and returns the time of the part that counts.
using Way = std::function<absl::Duration(const std::string& key)>;

Way StartOn(const json& way) {
  const auto channel = grpc::CreateChannel("unix:" + way.at("socket").get<std::string>(),
                                           grpc::InsecureChannelCredentials());
  const std::shared_ptr stub = v1::SessionService::NewStub(channel);
  const std::string node = way.at("node");
  v1::StartSessionRequest start;
  start.mutable_spec()->mutable_command()->add_argv("/bin/true");
  start.mutable_spec()->mutable_workspace()->set_directory(way.at("directory").get<std::string>());
  if (way.contains("forward")) (*start.mutable_spec()->mutable_node_labels())["node"] = node;
  return [=](const std::string& key) mutable {
    start.set_key(key);
    v1::StartSessionResponse started;
    grpc::ClientContext first;
    const absl::Time began = SteadyNow();
    PERCH_CHECK(stub->StartSession(&first, start, &started).ok());
    const absl::Duration taken = SteadyNow() - began;

    v1::WaitSessionRequest wait;
    wait.set_id(started.session().id());
    v1::WaitSessionResponse ended;
    grpc::ClientContext second;
    PERCH_CHECK(stub->WaitSession(&second, wait, &ended).ok());
    PERCH_CHECK(ended.session().state() == v1::SESSION_STATE_SUCCEEDED);
    PERCH_CHECK(started.created() && ended.session().node() == node);
    return taken;
  };
}

class BareEtcd {
 public:
  BareEtcd(const std::string& endpoint, const grpc::SslCredentialsOptions& tls)
      : stub_(grpc::CreateChannel(endpoint, grpc::SslCredentials(tls))) {}

  // Its conditions must hold. Returns etcd's revision.
  int64_t Run(const Txn& transaction) {
    grpc::ClientContext context;
    etcd::Outcome outcome;
    grpc::Status status;
    const auto call =
        stub_.PrepareUnaryCall(&context, "/etcdserverpb.KV/Txn", transaction.message(), &queue_);
    call->StartCall();
    call->Finish(&outcome, &status, this);
    void* tag = nullptr;
    bool is_done = false;
    PERCH_CHECK(queue_.Next(&tag, &is_done) && status.ok() && outcome.held());
    return outcome.header().revision();
  }

 private:
  grpc::TemplatedGenericStub<etcd::Transaction, etcd::Outcome> stub_;
  grpc::CompletionQueue queue_;
};

// The steps of Claimer::Claim, under a prefix that no node watches.
Way ClaimOn(const json& way) {
  const auto pem = [&way](const char* name) {
    return ReadFile(way.at(name).get<std::string>(), 1 << 20).value();
  };
  const auto etcd = std::make_shared<BareEtcd>(
      way.at("endpoint"),
      grpc::SslCredentialsOptions{pem("authority"), pem("key"), pem("certificate")});
  const std::string prefix = way.at("prefix");
  const std::string member =
      absl::StrCat(prefix, layout::kMembers, way.at("id").get<std::string>());
  const int64_t joined = etcd->Run(Txn().Put(member, "member"));
  const std::string value(way.at("value_bytes").get<size_t>(), 'x');
  return [=](const std::string& key) {
    const std::string claim = layout::Name(prefix + layout::kClaims, "local", key);
    Txn transaction;
    transaction.IfUnchanged(claim, 0).IfUnchanged(member, joined);
    transaction.Get(prefix + layout::kVersion).ElseGet(claim).ElseGet(member);
    transaction.Put(claim, value)
        .Put(layout::Name(prefix + layout::kSessions, "local", key), value);
    const absl::Time began = SteadyNow();
    etcd->Run(transaction);
    return SteadyNow() - began;
  };
}

void Run(const json& plan, int rounds) {
  std::vector<std::pair<std::string, Way>> ways;
  for (const auto& [name, way] : plan.items()) {
    ways.emplace_back(name, way.contains("socket") ? StartOn(way) : ClaimOn(way));
  }
  json times;
  std::mt19937 random(std::random_device{}());
  int keys = 0;
  for (int round = 0; round < rounds; ++round) {
    // So that no way always follows the same other, whose clean-up may still be going on.
    std::ranges::shuffle(ways, random);
    for (const auto& [name, way] : ways) {
      const std::string key = absl::StrCat(absl::Dec(++keys, absl::kZeroPad20));
      times[name].push_back(absl::ToDoubleMilliseconds(way(key)));
      absl::SleepFor(absl::Milliseconds(10));
    }
  }
  std::puts(times.dump().c_str());
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  PERCH_CHECK(argc == 3);
  perch::Run(nlohmann::json::parse(argv[1]), std::stoi(argv[2]));
}
