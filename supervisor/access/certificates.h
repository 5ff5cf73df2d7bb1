// X.509 certificates and their keys, as PEM text.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

struct KeyPair {
  // As one PEM file.
  std::string Joined() const { return certificate + "\n" + key; }

  // Any chain follows it.
  std::string certificate;
  std::string key;
};

// Each makes a new P-256 key.
absl::StatusOr<KeyPair> NewAuthority();
// `names` are hosts' names or addresses.
absl::StatusOr<KeyPair> NewServerCertificate(const KeyPair& authority,
                                             const std::vector<std::string>& names);
// It is self-signed, since the daemon knows a client's certificate by its digest.
absl::StatusOr<KeyPair> NewClientCertificate(const std::string& name, absl::Duration lifetime);

struct CertificateFacts {
  // That certificate alone, without any key or chain that came with it.
  std::string pem;
  // Of its DER form.
  std::string sha256;
  absl::Time expire_time;
  // False if it may only sign other certificates.
  bool fits_client = true;
};
// Reads the first certificate in `pem`. INVALID_ARGUMENT if there is none, or any is damaged.
absl::StatusOr<CertificateFacts> ReadCertificate(absl::string_view pem);

// INVALID_ARGUMENT unless the key is unencrypted and the certificate's own.
absl::Status CheckKeyPair(const KeyPair& pair);

// Whether a peer that trusts `authorities` takes `chain` both from a client and from the server
// `host`, which is a name or an address. If so, gives the time at which that first ceases to hold.
absl::StatusOr<absl::Time> VerifyPeerCertificate(absl::string_view chain,
                                                 absl::string_view authorities,
                                                 const std::string& host);

// The text of a PEM file, however an editor saved it.
absl::StatusOr<std::string> ReadPemFile(const std::string& path);

}  // namespace perch
