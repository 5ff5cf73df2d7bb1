#include "supervisor/cluster/join_checks.h"

#include "base/stored_message.h"
#include "perch/cluster/v1/cluster.pb.h"
#include "routing/http/server.h"
#include "supervisor/access/certificates.h"
#include "supervisor/cluster/layout.h"

namespace perch {
namespace {

absl::Status CheckCanServe(const ClusterConfig& config) {
  const TlsFiles& files = config.peer_tls;
  PERCH_ASSIGN_OR_RETURN(const std::string authorities, ReadPemFile(files.authority));
  PERCH_ASSIGN_OR_RETURN(const std::string chain, ReadPemFile(files.certificate));
  PERCH_RETURN_IF_ERROR(
      WithContext(files.certificate,
                  VerifyPeerCertificate(chain, authorities, config.advertised_host()).status()));
  const absl::Status port = Listener::Open(config.listen.host, config.listen.port).status();
  if (port.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("cluster.listen: ", port.message()));
}

absl::Status CheckWasNotRemoved(const Services& services, const std::string& self) {
  PERCH_ASSIGN_OR_RETURN(const auto member, LoadMessage<cluster::v1::Member>(
                                                *services.database, layout::kKnownMembers + self));
  if (!member || !member->has_remove_time()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this home was removed from its cluster; give the node an empty one");
}

// Otherwise a mistyped prefix would make two clusters, each of which launches a key once.
absl::Status CheckOldClusterIsGone(const Services& services) {
  PERCH_ASSIGN_OR_RETURN(const auto joined,
                         services.database->Range(layout::kJoined, "", "\xff", 1));
  if (joined.empty()) return absl::OkStatus();
  ClusterConfig old = services.config().cluster;
  old.prefix = joined[0].rest;
  PERCH_ASSIGN_OR_RETURN(Dialer dialer, Dialer::Open(old.etcd_tls));
  PERCH_ASSIGN_OR_RETURN(const etcd::Entry charter,
                         EtcdClient(old, std::move(dialer)).Get(layout::kCharter));
  if (ValueAs<cluster::v1::Charter>(charter).cluster_id() != joined[0].value)
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this home is a node of the cluster that etcd has under the prefix \"", old.prefix,
      "\"; put cluster.prefix back, or, to move every node, stop them all and delete the key ",
      old.prefix, "/", layout::kCharter, " in etcd"));
}

// Otherwise two nodes would answer for the same sessions.
absl::Status CheckFormerIsGone(const Services& services, EtcdClient& etcd) {
  const absl::StatusOr<std::string> former = services.database->Get(layout::kFormerId);
  if (absl::IsNotFound(former.status())) return absl::OkStatus();
  PERCH_RETURN_IF_ERROR(former.status());
  PERCH_ASSIGN_OR_RETURN(const etcd::Entry entry, etcd.Get(layout::kMembers + *former));
  const auto member = ValueAs<cluster::v1::Member>(entry);
  if (entry.mod_revision() == 0 || member.is_inherited()) return absl::OkStatus();
  if (member.has_remove_time())
    return absl::UnavailableError("another node is still taking over the keys of " + member.name());
  return absl::FailedPreconditionError(
      absl::StrCat("this home has the sessions of node ", member.name(),
                   ", which is still a member; if that "
                   "node's own home is gone for good, run `perch node remove --force ",
                   member.name(), "` on another node"));
}

}  // namespace

absl::Status CheckMayJoin(const Services& services, EtcdClient& etcd, const std::string& self) {
  PERCH_RETURN_IF_ERROR(CheckCanServe(services.config().cluster));
  PERCH_RETURN_IF_ERROR(CheckWasNotRemoved(services, self));
  PERCH_RETURN_IF_ERROR(CheckOldClusterIsGone(services));
  return CheckFormerIsGone(services, etcd);
}

}  // namespace perch
