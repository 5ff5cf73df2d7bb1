#include "supervisor/access/server_identity.h"

#include <fcntl.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/proto_time.h"
#include "supervisor/access/certificates.h"

namespace perch {
namespace {

// Both halves are in one file, so that no crash leaves one without the other.
absl::StatusOr<KeyPair> LoadOrMakeAuthority(const std::string& directory) {
  const std::string path = JoinPath(directory, "authority.pem");
  if (!PathExists(path)) {
    PERCH_ASSIGN_OR_RETURN(const KeyPair fresh, NewAuthority());
    PERCH_RETURN_IF_ERROR(MakeDirectoriesDurably(directory));
    PERCH_RETURN_IF_ERROR(PublishFile(path, fresh.Joined()));
  }
  PERCH_ASSIGN_OR_RETURN(const std::string pem, ReadPemFile(path));
  PERCH_RETURN_IF_ERROR(WithContext(path, CheckKeyPair({pem, pem})));
  PERCH_ASSIGN_OR_RETURN(const CertificateFacts facts, ReadCertificate(pem));
  return KeyPair{facts.pem, pem};
}

std::vector<std::string> NamesOf(const TcpConfig& config) {
  std::vector<std::string> names = config.names;
  names.insert(names.end(), {"localhost", "127.0.0.1", "::1"});
  if (config.listen.host != "0.0.0.0" && config.listen.host != "::") {
    names.push_back(config.listen.host);
  }
  std::array<char, 256> host{};
  if (gethostname(host.data(), host.size() - 1) == 0 && IsHostName(host.data())) {
    names.emplace_back(host.data());
  }
  return names;
}

absl::StatusOr<KeyPair> ReadConfigured(const TcpConfig& config) {
  KeyPair pair;
  PERCH_ASSIGN_OR_RETURN(pair.certificate, ReadPemFile(config.certificate));
  PERCH_ASSIGN_OR_RETURN(pair.key, ReadPemFile(config.key));
  PERCH_RETURN_IF_ERROR(WithContext(config.certificate, CheckKeyPair(pair)));
  return pair;
}

}  // namespace

absl::Status ServerIdentity::Renew(const TcpConfig& config) {
  if (config.listen.host.empty()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  v1::ApiStatus status;
  KeyPair pair;
  if (config.certificate.empty()) {
    PERCH_ASSIGN_OR_RETURN(const KeyPair authority, LoadOrMakeAuthority(directory_));
    PERCH_ASSIGN_OR_RETURN(pair, NewServerCertificate(authority, NamesOf(config)));
    status.set_authority(authority.certificate);
  } else if (absl::StatusOr<KeyPair> read = ReadConfigured(config); read.ok()) {
    pair = *std::move(read);
  } else {
    return absl::FailedPreconditionError(
        absl::StrCat("api.certificate and api.key: ", read.status().message()));
  }
  PERCH_ASSIGN_OR_RETURN(const CertificateFacts facts, ReadCertificate(pair.certificate));
  *status.mutable_certificate_expire_time() = ToProto(facts.expire_time);

  PERCH_ASSIGN_OR_RETURN(UniqueFd next, MemoryFile(pair.Joined()));
  if (!file_.valid()) {
    file_ = std::move(next);
  } else if (dup3(next.get(), file_.get(), O_CLOEXEC) < 0) {
    return ErrnoError("cannot replace the certificate");
  }
  status_ = std::move(status);
  return absl::OkStatus();
}

std::string ServerIdentity::path() const {
  const std::lock_guard lock(mutex_);
  return absl::StrCat("/proc/self/fd/", file_.get());
}

v1::ApiStatus ServerIdentity::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace perch
