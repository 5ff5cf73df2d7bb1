// Checks of the certificates that the config names.
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "supervisor/access/certificates.h"
#include "supervisor/doctor/checks.h"

namespace perch {
namespace {

constexpr absl::Duration kRenewalTime = absl::Hours(24 * 14);

absl::StatusOr<std::string> JudgeExpiry(absl::string_view what, absl::Time end) {
  const std::string time = absl::FormatTime("%Y-%m-%d %H:%M UTC", end, absl::UTCTimeZone());
  if (end > absl::Now() + kRenewalTime) return absl::StrCat(what, " is valid until ", time);
  return absl::OutOfRangeError(
      absl::StrCat(what, end < absl::Now() ? " expired at " : " expires soon, at ", time));
}

// Says until when it is valid.
absl::StatusOr<std::string> ExamineCertificate(const std::string& path,
                                               const std::string& key_path) {
  KeyPair pair;
  PERCH_ASSIGN_OR_RETURN(pair.certificate, ReadPemFile(path));
  PERCH_ASSIGN_OR_RETURN(pair.key, ReadPemFile(key_path));
  PERCH_RETURN_IF_ERROR(WithContext(path, CheckKeyPair(pair)));
  PERCH_ASSIGN_OR_RETURN(const CertificateFacts facts, ReadCertificate(pair.certificate));
  return JudgeExpiry(path, facts.expire_time);
}

absl::StatusOr<std::string> ReadAuthorities(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(std::string authorities, ReadPemFile(path));
  PERCH_RETURN_IF_ERROR(WithContext(path, ReadCertificate(authorities).status()));
  return authorities;
}

absl::StatusOr<std::string> ExamineNodeCertificate(const ClusterConfig& cluster) {
  const TlsFiles& files = cluster.peer_tls;
  PERCH_ASSIGN_OR_RETURN(const std::string valid, ExamineCertificate(files.certificate, files.key));
  PERCH_ASSIGN_OR_RETURN(const std::string authorities, ReadAuthorities(files.authority));
  PERCH_ASSIGN_OR_RETURN(const std::string chain, ReadPemFile(files.certificate));
  const std::string host = cluster.advertised_host();
  const absl::StatusOr<absl::Time> end = VerifyPeerCertificate(chain, authorities, host);
  PERCH_RETURN_IF_ERROR(WithContext(files.certificate, end.status()));
  PERCH_RETURN_IF_ERROR(JudgeExpiry("an issuer of " + files.certificate, *end).status());
  return absl::StrCat(valid, ", for ", host);
}

// Which issuers etcd accepts is known only to etcd.
absl::StatusOr<std::string> ExamineEtcdCertificate(const TlsFiles& files) {
  PERCH_RETURN_IF_ERROR(ReadAuthorities(files.authority).status());
  return ExamineCertificate(files.certificate, files.key);
}

Diagnosis DiagnosisOf(const absl::StatusOr<std::string>& valid, const std::string& fix) {
  if (valid.ok()) return {*valid};
  return {std::string(valid.status().message()), fix};
}

}  // namespace

Diagnoses DiagnoseCertificate(const Patient& patient) {
  const TcpConfig& tcp = patient.config->tcp;
  if (tcp.listen.host.empty()) return {};
  const bool is_own = tcp.certificate.empty();
  const std::string own = JoinPath(patient.home.tls(), "authority.pem");
  if (is_own && !PathExists(own)) return {Diagnosis::Note("the daemon makes its own as it starts")};
  const absl::StatusOr<std::string> valid =
      is_own ? ExamineCertificate(own, own) : ExamineCertificate(tcp.certificate, tcp.key);
  if (!valid.ok()) {
    return {{std::string(valid.status().message()),
             is_own
                 ? "put back the one in a backup; or remove it, run `perch reload`, and give each "
                   "client what `perch token authority` then prints"
                 : "renew or correct api.certificate and api.key, then run `perch reload`"}};
  }
  if (patient.status.ok() && patient.status->api().has_certificate_expire_time()) {
    const absl::Status served =
        JudgeExpiry("the one that the daemon serves",
                    FromProto(patient.status->api().certificate_expire_time()))
            .status();
    if (!served.ok()) return {{std::string(served.message()), "run `perch reload`"}};
  }
  return {{*valid}};
}

Diagnoses DiagnoseClusterCertificates(const Patient& patient) {
  const ClusterConfig& cluster = patient.config->cluster;
  if (!cluster.is_on()) return {};
  Diagnoses found = {
      DiagnosisOf(ExamineNodeCertificate(cluster),
                  absl::StrCat("have cluster.authority issue cluster.certificate for ",
                               cluster.advertised_host(),
                               ", with serverAuth and clientAuth, then restart the daemon"))};
  if (cluster.etcd_tls != cluster.peer_tls) {
    found.push_back(DiagnosisOf(ExamineEtcdCertificate(cluster.etcd_tls),
                                "renew or correct cluster.etcd_authority, etcd_certificate and "
                                "etcd_key, then restart the daemon"));
  }
  return found;
}

}  // namespace perch
