#include "supervisor/cluster/joining.h"

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/format_version.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "perch/cluster/v1/cluster.pb.h"
#include "supervisor/cluster/join_checks.h"
#include "supervisor/cluster/layout.h"
#include "supervisor/cluster/uploading.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

absl::Status ForgetLocal(Database& database, const std::string& prefix, Batch& batch) {
  return database.Scan(prefix, "", [&](absl::string_view rest, absl::string_view) {
    batch.Delete(absl::StrCat(prefix, rest));
    return true;
  });
}

absl::StatusOr<cluster::v1::Charter> FoundOrRead(EtcdClient& etcd, const std::string& self) {
  cluster::v1::Charter charter;
  charter.set_format_version(layout::kClusterVersion);
  charter.set_cluster_id(RandomId());
  charter.set_founder(self);
  PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome,
                         etcd.Run(Txn()
                                      .IfUnchanged(layout::kCharter, 0)
                                      .Put(layout::kCharter, charter.SerializeAsString())
                                      .ElseGet(layout::kCharter)));
  if (!outcome.held()) charter = ValueAs<cluster::v1::Charter>(EntryAt(outcome, 0));
  if (charter.cluster_id().empty()) {
    return absl::FailedPreconditionError("something else than perch uses cluster.prefix in etcd");
  }
  PERCH_RETURN_IF_ERROR(
      CheckVersion("the cluster in etcd", charter.format_version(), layout::kClusterVersion));
  return charter;
}

}  // namespace

absl::StatusOr<std::string> LoadOrMakeNodeId(Services& services) {
  absl::StatusOr<std::string> stored = services.database->Get(layout::kNodeId);
  if (!absl::IsNotFound(stored.status())) {
    PERCH_RETURN_IF_ERROR(stored.status());
    const absl::StatusOr<std::string> file = ReadFile(services.home.node_file(), 1024);
    if (!absl::IsNotFound(file.status())) PERCH_RETURN_IF_ERROR(file.status());
    if (file.ok() && absl::StripAsciiWhitespace(*file) == *stored) return stored;
  }
  std::string id = RandomId();
  Batch batch;
  PERCH_RETURN_IF_ERROR(ForgetLocal(*services.database, layout::kLocal, batch));
  batch.Put(layout::kNodeId, id);
  // It stays until a joining, so the id that it would replace never was a member.
  const absl::StatusOr<std::string> former = services.database->Get(layout::kFormerId);
  if (stored.ok()) batch.Put(layout::kFormerId, former.value_or(*stored));
  PERCH_RETURN_IF_ERROR(services.database->Write(batch, Durability::kSynced));
  PERCH_RETURN_IF_ERROR(PublishFile(services.home.node_file(), id + "\n"));
  return id;
}

absl::StatusOr<std::optional<std::string>> JoinedCluster(const Services& services) {
  absl::StatusOr<std::string> id =
      services.database->Get(layout::kJoined + services.config().cluster.prefix);
  if (absl::IsNotFound(id.status())) return std::nullopt;
  PERCH_RETURN_IF_ERROR(id.status());
  return *std::move(id);
}

absl::Status Enrol(const ClusterConfig& config, EtcdClient& etcd, const std::string& self) {
  while (true) {
    cluster::v1::Member own;
    *own.mutable_join_time() = ToProto(absl::Now());
    bool is_name_taken = false;
    PERCH_ASSIGN_OR_RETURN(const int64_t revision,
                           etcd.Scan(layout::kMembers, true, [&](const EtcdClient::Page& page) {
                             for (const etcd::Entry& entry : page) {
                               const auto member = ValueAs<cluster::v1::Member>(entry);
                               if (member.id() == self) own = member;
                               is_name_taken |= member.id() != self &&
                                                member.name() == config.name &&
                                                !member.has_remove_time();
                             }
                             return absl::OkStatus();
                           }));
    if (own.has_remove_time() || (own.name() == config.name && own.address() == config.advertise))
      return absl::OkStatus();
    if (is_name_taken) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the cluster has a node ", config.name,
          " with another home directory; choose another cluster.name, or, if that home is gone for "
          "good, run `perch node remove --force ",
          config.name, "` on another node"));
    }
    own.set_id(self);
    own.set_name(config.name);
    own.set_address(config.advertise);
    PERCH_ASSIGN_OR_RETURN(const etcd::Outcome outcome,
                           etcd.Run(Txn()
                                        .IfNoneNewer(layout::kMembers, revision)
                                        .Put(layout::kMembers + self, own.SerializeAsString())));
    if (outcome.held()) return absl::OkStatus();
  }
}

absl::StatusOr<std::string> Join(Services& services, EtcdClient& etcd, const std::string& self) {
  const ClusterConfig& config = services.config().cluster;
  PERCH_RETURN_IF_ERROR(CheckMayJoin(services, etcd, self));
  PERCH_ASSIGN_OR_RETURN(const cluster::v1::Charter charter, FoundOrRead(etcd, self));
  const bool is_founder = charter.founder() == self;
  PERCH_RETURN_IF_ERROR(Enrol(config, etcd, self));
  Uploader uploader(services, etcd, self);
  PERCH_RETURN_IF_ERROR(uploader.ClaimKeys());
  PERCH_RETURN_IF_ERROR(uploader.ClaimChats());
  PERCH_RETURN_IF_ERROR(uploader.YieldSpending());
  for (const char* prefix : layout::kCanaryPrefixes) {
    PERCH_RETURN_IF_ERROR(uploader.Share(prefix));
  }
  // Another's tokens would let their holders into a cluster that never admitted them.
  if (is_founder) PERCH_RETURN_IF_ERROR(uploader.Share(kTokenPrefix));
  if (!is_founder && !services.tokens.List().tokens().empty()) {
    LogWarning("the cluster's tokens replace this node's");
  }
  Batch batch;
  PERCH_RETURN_IF_ERROR(ForgetLocal(*services.database, layout::kJoined, batch));
  PERCH_RETURN_IF_ERROR(ForgetLocal(*services.database, layout::kKnownMembers, batch));
  batch.Delete(layout::kFormerId);
  batch.Put(layout::kJoined + config.prefix, charter.cluster_id());
  PERCH_RETURN_IF_ERROR(services.database->Write(batch, Durability::kSynced));
  if (is_founder) LogInfo("founded a new cluster", {{"prefix", config.prefix}});
  LogInfo("joined", {{"node", self}, {"cluster", charter.cluster_id()}});
  return charter.cluster_id();
}

}  // namespace perch
