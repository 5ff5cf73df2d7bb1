#include "supervisor/access/certificates.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/ids.h"
#include "base/text.h"
#include "base/user_file.h"

namespace perch {
namespace {

constexpr absl::Duration kYear = absl::Hours(24 * 365);
// For a peer whose clock is behind.
constexpr absl::Duration kBackdating = absl::Hours(24);
constexpr size_t kMaxPemBytes = 1 << 20;

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const { Free(object); }
};
using Bio = std::unique_ptr<BIO, FreeWith<BIO_free>>;
using Certificate = std::unique_ptr<X509, FreeWith<X509_free>>;
using Key = std::unique_ptr<EVP_PKEY, FreeWith<EVP_PKEY_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, FreeWith<X509_EXTENSION_free>>;
using Number = std::unique_ptr<BIGNUM, FreeWith<BN_free>>;
using TrustStore = std::unique_ptr<X509_STORE, FreeWith<X509_STORE_free>>;
using Verifier = std::unique_ptr<X509_STORE_CTX, FreeWith<X509_STORE_CTX_free>>;

void FreeCertificateList(STACK_OF(X509) * list) { sk_X509_pop_free(list, X509_free); }
using CertificateList = std::unique_ptr<STACK_OF(X509), FreeWith<FreeCertificateList>>;

Bio Reading(absl::string_view text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Otherwise OpenSSL would ask for a password on the terminal.
int NoPassword(char*, int, int, void*) { return 0; }

// These two leave no error behind, which TLS on the same thread would take for its own.
Certificate ParseCertificate(absl::string_view pem) {
  Certificate parsed(PEM_read_bio_X509(Reading(pem).get(), nullptr, NoPassword, nullptr));
  ERR_clear_error();
  return parsed;
}

Key ParseKey(absl::string_view pem) {
  Key parsed(PEM_read_bio_PrivateKey(Reading(pem).get(), nullptr, NoPassword, nullptr));
  ERR_clear_error();
  return parsed;
}

CertificateList ParseCertificates(absl::string_view pem) {
  CertificateList list(sk_X509_new_null());
  const Bio blocks = Reading(pem);
  while (X509* next = PEM_read_bio_X509(blocks.get(), nullptr, NoPassword, nullptr)) {
    PERCH_CHECK(sk_X509_push(list.get(), next) > 0);
  }
  ERR_clear_error();
  return list;
}

absl::Time FirstExpiryIn(const STACK_OF(X509) * chain) {
  absl::Time first = absl::InfiniteFuture();
  for (int index = 0; index < sk_X509_num(chain); ++index) {
    tm expiry{};
    if (ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, index)), &expiry) != 1) continue;
    first = std::min(first, absl::FromTM(expiry, absl::UTCTimeZone()));
  }
  return first;
}

template <typename Write>
std::string Written(Write write) {
  const Bio memory(BIO_new(BIO_s_mem()));
  PERCH_CHECK(write(memory.get()) == 1);
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(memory.get(), &data));
  return {data, size};
}

std::string ToPem(const Certificate& certificate) {
  return Written([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

// TLS would later fail on any block of a chain that does not parse, without saying why.
absl::Status CheckChain(absl::string_view pem) {
  const std::vector<absl::string_view> parts = absl::StrSplit(pem, "-----BEGIN CERTIFICATE-----");
  const Bio blocks = Reading(pem);
  for (size_t number = 1; number < parts.size(); ++number) {
    if (Certificate(PEM_read_bio_X509(blocks.get(), nullptr, NoPassword, nullptr))) continue;
    ERR_clear_error();
    return absl::InvalidArgumentError(absl::StrCat(
        "certificate ", number, " is cut short, damaged, indented, or not on lines of its own"));
  }
  if (parts.size() > 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "there is no certificate in PEM (`openssl x509 -inform der` converts a binary one)");
}

struct Order {
  std::string name;
  absl::Duration lifetime;
  // In the notation of x509v3_config(5).
  std::vector<std::pair<int, std::string>> extensions;
};

bool Describe(const Order& order, EVP_PKEY* key, X509* subject, X509* issuer) {
  const Number serial(BN_new());
  const absl::Time now = absl::Now();
  bool ok =
      X509_set_version(subject, X509_VERSION_3) == 1 &&
      BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(subject)) != nullptr &&
      ASN1_TIME_set(X509_getm_notBefore(subject), absl::ToTimeT(now - kBackdating)) != nullptr &&
      ASN1_TIME_set(X509_getm_notAfter(subject), absl::ToTimeT(now + order.lifetime)) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(subject), "CN", MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(order.name.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(subject, X509_get_subject_name(issuer)) == 1 &&
      X509_set_pubkey(subject, key) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, subject, nullptr, nullptr, 0);
  for (const auto& [id, value] : order.extensions) {
    const Extension extension(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    ok = ok && extension != nullptr && X509_add_ext(subject, extension.get(), -1) == 1;
  }
  return ok;
}

// Without an `authority`, it signs itself.
absl::StatusOr<KeyPair> Issue(const Order& order, const KeyPair* authority) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate certificate(X509_new());
  Certificate issuer;
  Key issuer_key;
  if (authority != nullptr) {
    PERCH_RETURN_IF_ERROR(CheckKeyPair(*authority));
    issuer = ParseCertificate(authority->certificate);
    issuer_key = ParseKey(authority->key);
  }
  if (!key ||
      !Describe(order, key.get(), certificate.get(), (issuer ? issuer : certificate).get()) ||
      X509_sign(certificate.get(), (issuer ? issuer_key : key).get(), EVP_sha256()) == 0) {
    const absl::string_view cause =
        absl::NullSafeStringView(ERR_reason_error_string(ERR_get_error()));
    ERR_clear_error();
    return absl::InternalError(absl::StrCat("cannot make a certificate: ", cause));
  }
  return KeyPair{ToPem(certificate), Written([&](BIO* out) {
                   return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr,
                                                   nullptr);
                 })};
}

void AppendAlternativeName(std::string* list, const std::string& name) {
  in6_addr parsed{};
  const bool is_address = inet_pton(AF_INET, name.c_str(), &parsed) == 1 ||
                          inet_pton(AF_INET6, name.c_str(), &parsed) == 1;
  absl::StrAppend(list, is_address ? "IP:" : "DNS:", name);
}

}  // namespace

absl::StatusOr<KeyPair> NewAuthority() {
  // A name of its own, so that a client can trust several daemons.
  return Issue({"perch authority " + RandomId(),
                20 * kYear,
                {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                 {NID_key_usage, "critical,keyCertSign"},
                 {NID_subject_key_identifier, "hash"}}},
               nullptr);
}

absl::StatusOr<KeyPair> NewServerCertificate(const KeyPair& authority,
                                             const std::vector<std::string>& names) {
  return Issue({"perch",
                2 * kYear,
                {{NID_basic_constraints, "critical,CA:FALSE"},
                 {NID_key_usage, "critical,digitalSignature"},
                 {NID_ext_key_usage, "serverAuth"},
                 {NID_authority_key_identifier, "keyid"},
                 {NID_subject_alt_name, absl::StrJoin(names, ",", AppendAlternativeName)}}},
               &authority);
}

absl::StatusOr<KeyPair> NewClientCertificate(const std::string& name, absl::Duration lifetime) {
  return Issue({name,
                std::min(lifetime, 100 * kYear),
                {{NID_basic_constraints, "critical,CA:FALSE"},
                 {NID_key_usage, "critical,digitalSignature"},
                 {NID_ext_key_usage, "clientAuth"}}},
               nullptr);
}

absl::StatusOr<CertificateFacts> ReadCertificate(absl::string_view pem) {
  PERCH_RETURN_IF_ERROR(CheckChain(pem));
  const Certificate certificate = ParseCertificate(pem);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  tm expiry{};
  if (!certificate || X509_digest(certificate.get(), EVP_sha256(), digest.data(), &size) != 1 ||
      ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &expiry) != 1) {
    return absl::InvalidArgumentError("the certificate is damaged");
  }
  return CertificateFacts{ToPem(certificate),
                          absl::BytesToHexString({reinterpret_cast<char*>(digest.data()), size}),
                          absl::FromTM(expiry, absl::UTCTimeZone()),
                          (X509_get_key_usage(certificate.get()) & KU_DIGITAL_SIGNATURE) != 0};
}

absl::Status CheckKeyPair(const KeyPair& pair) {
  PERCH_RETURN_IF_ERROR(CheckChain(pair.certificate));
  const Certificate certificate = ParseCertificate(pair.certificate);
  const Key key = ParseKey(pair.key);
  if (!key) return absl::InvalidArgumentError("there is no unencrypted private key in PEM");
  const bool matches = X509_check_private_key(certificate.get(), key.get()) == 1;
  ERR_clear_error();
  return matches ? absl::OkStatus()
                 : absl::InvalidArgumentError("the key is not that of the first certificate");
}

absl::StatusOr<absl::Time> VerifyPeerCertificate(absl::string_view chain,
                                                 absl::string_view authorities,
                                                 const std::string& host) {
  PERCH_RETURN_IF_ERROR(CheckChain(chain));
  const CertificateList presented = ParseCertificates(chain);
  const CertificateList trusted = ParseCertificates(authorities);
  X509* own = sk_X509_value(presented.get(), 0);
  // It gives -2 for a host that is no address.
  int named = X509_check_ip_asc(own, host.c_str(), 0);
  if (named == -2) named = X509_check_host(own, host.data(), host.size(), 0, nullptr);
  ERR_clear_error();
  if (named != 1) return absl::InvalidArgumentError(absl::StrCat("it does not name ", host));

  const TrustStore store(X509_STORE_new());
  absl::Time end;
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const Verifier verifier(X509_STORE_CTX_new());
    PERCH_CHECK(X509_STORE_CTX_init(verifier.get(), store.get(), own, presented.get()) == 1);
    X509_STORE_CTX_set0_trusted_stack(verifier.get(), trusted.get());
    X509_STORE_CTX_set_purpose(verifier.get(), purpose);
    const bool is_valid = X509_verify_cert(verifier.get()) == 1;
    ERR_clear_error();
    if (!is_valid) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it is refused from a ", purpose == X509_PURPOSE_SSL_SERVER ? "server" : "client", ": ",
          X509_verify_cert_error_string(X509_STORE_CTX_get_error(verifier.get()))));
    }
    end = FirstExpiryIn(X509_STORE_CTX_get0_chain(verifier.get()));
  }
  return end;
}

absl::StatusOr<std::string> ReadPemFile(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadRegularFile(path, kMaxPemBytes));
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is UTF-16; save it as UTF-8"));
  }
  return absl::StrReplaceAll(StripBom(text), {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace perch
