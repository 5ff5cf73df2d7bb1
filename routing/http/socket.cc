#include "routing/http/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/environment.h"
#include "base/steady_time.h"

namespace perch {
namespace {

constexpr int kCheckIntervalMs = 100;
constexpr absl::Duration kConnectTimeout = absl::Seconds(10);

// Made at the first use, since reading the authorities takes a while.
SSL_CTX* TlsContext() {
  static SSL_CTX* const kContext = [] {
    SSL_CTX* context = SSL_CTX_new(TLS_client_method());
    PERCH_CHECK(context != nullptr);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    // HTTP's own framing tells a cut message from a whole one.
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    // This reads SSL_CERT_FILE and SSL_CERT_DIR. The agents read the other two.
    SSL_CTX_set_default_verify_paths(context);
    const Environment environment = CurrentEnvironment();
    for (const char* name : {"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"}) {
      const std::string file = ValueOf(environment, name);
      if (!file.empty()) SSL_CTX_load_verify_file(context, file.c_str());
    }
    return context;
  }();
  return kContext;
}

}  // namespace

Socket::Socket(UniqueFd fd) : fd_(std::move(fd)), tls_(nullptr, SSL_free) {
  const int on = 1;
  setsockopt(fd_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(fd_.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

absl::StatusOr<Socket> Socket::Connect(const std::string& host, int port, Patience patience) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &addresses)) {
    return absl::UnavailableError(absl::StrCat("cannot find ", host, ": ", gai_strerror(error)));
  }
  const absl::Cleanup release = [addresses] { freeaddrinfo(addresses); };
  int error = 0;
  for (const addrinfo* address = addresses; address != nullptr; address = address->ai_next) {
    Socket socket(
        UniqueFd(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
    error = connect(socket.fd(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      socket.patience_ = {.on_behalf_of = patience.on_behalf_of,
                          .check = patience.check,
                          .limit = std::min(patience.limit, kConnectTimeout)};
      absl::Status waited = socket.Await(POLLOUT);
      if (absl::IsCancelled(waited)) return waited;
      socklen_t size = sizeof error;
      getsockopt(socket.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
      if (!waited.ok()) error = ETIMEDOUT;
    }
    if (error != 0) continue;
    socket.patience_ = std::move(patience);
    return socket;
  }
  return absl::UnavailableError(
      ErrnoError(absl::StrCat("cannot connect to ", host, ":", port), error).message());
}

absl::Status Socket::StartTls(const std::string& host) {
  tls_.reset(SSL_new(TlsContext()));
  PERCH_CHECK(tls_ != nullptr && SSL_set_fd(tls_.get(), fd()) == 1);
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) != 1) {
    PERCH_CHECK(SSL_set1_host(tls_.get(), host.c_str()) == 1);
    SSL_ctrl(tls_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
             const_cast<char*>(host.c_str()));
  }
  while (true) {
    ERR_clear_error();
    const int result = SSL_connect(tls_.get());
    if (result == 1) return absl::OkStatus();
    if (const int64_t fault = SSL_get_verify_result(tls_.get()); fault != X509_V_OK) {
      return absl::UnavailableError(absl::StrCat(
          "the certificate of ", host, " is not trusted: ", X509_verify_cert_error_string(fault)));
    }
    PERCH_RETURN_IF_ERROR(AwaitTls(result));
  }
}

absl::StatusOr<size_t> Socket::Read(char* buffer, size_t size) {
  while (tls_) {
    size_t count = 0;
    ERR_clear_error();
    const int result = SSL_read_ex(tls_.get(), buffer, size, &count);
    if (result == 1 || SSL_get_error(tls_.get(), result) == SSL_ERROR_ZERO_RETURN) return count;
    PERCH_RETURN_IF_ERROR(AwaitTls(result));
  }
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(recv(fd(), buffer, size, 0));
    if (count >= 0) return count;
    if (errno != EAGAIN) return absl::UnavailableError(ErrnoError("cannot receive").message());
    PERCH_RETURN_IF_ERROR(Await(POLLIN));
  }
}

absl::Status Socket::Write(std::initializer_list<absl::string_view> pieces) {
  std::vector<iovec> unsent;
  for (const absl::string_view piece : pieces) {
    if (!piece.empty()) unsent.push_back({const_cast<char*>(piece.data()), piece.size()});
  }
  while (!unsent.empty()) {
    size_t count = 0;
    if (tls_) {
      ERR_clear_error();
      const int result = SSL_write_ex(tls_.get(), unsent[0].iov_base, unsent[0].iov_len, &count);
      if (result != 1) PERCH_RETURN_IF_ERROR(AwaitTls(result));
    } else if (const ssize_t sent = writev(fd(), unsent.data(), unsent.size()); sent >= 0) {
      count = sent;
    } else if (errno == EAGAIN || errno == EINTR) {
      PERCH_RETURN_IF_ERROR(Await(POLLOUT));
    } else {
      return absl::UnavailableError(ErrnoError("cannot send").message());
    }
    while (!unsent.empty() && count >= unsent[0].iov_len) {
      count -= unsent[0].iov_len;
      unsent.erase(unsent.begin());
    }
    if (count > 0) {
      unsent[0] = {static_cast<char*>(unsent[0].iov_base) + count, unsent[0].iov_len - count};
    }
  }
  return absl::OkStatus();
}

bool Socket::IsQuiet() const {
  pollfd watched{fd(), POLLIN, 0};
  return poll(&watched, 1, 0) == 0;
}

void Socket::ResetOnClose() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

absl::Status Socket::Await(int16_t events) {
  const bool is_patient = !patience_.check && patience_.limit == absl::InfiniteDuration();
  for (const absl::Time start = SteadyNow(); SteadyNow() - start < patience_.limit;) {
    std::array<pollfd, 2> watched = {{{fd(), events, 0}, {patience_.on_behalf_of, POLLRDHUP, 0}}};
    poll(watched.data(), watched.size(), is_patient ? -1 : kCheckIntervalMs);
    if (watched[0].revents != 0) return absl::OkStatus();
    if (watched[1].revents != 0) return absl::CancelledError("the client has hung up");
    if (patience_.check) PERCH_RETURN_IF_ERROR(patience_.check());
  }
  return absl::DeadlineExceededError("timed out");
}

absl::Status Socket::AwaitTls(int result) {
  const int error = SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return Await(POLLIN);
  if (error == SSL_ERROR_WANT_WRITE) return Await(POLLOUT);
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::UnavailableError(
      absl::StrCat("TLS failed: ", reason != nullptr ? reason : "the connection was closed"));
}

}  // namespace perch
