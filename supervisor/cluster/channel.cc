#include "supervisor/cluster/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "supervisor/access/certificates.h"
#include "supervisor/cluster/bytes.h"
#include "supervisor/cluster/errors.h"

namespace perch {
namespace {

constexpr unsigned kRereadSeconds = 5;
constexpr size_t kBomBytes = 3;

void Drain(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue.Next(&tag, &ok);) {
  }
}

// gRPC reads these files itself, and fails each handshake without a word if it cannot.
absl::StatusOr<std::string> ReadPlainPem(const std::string& path) {
  PERCH_ASSIGN_OR_RETURN(std::string text, ReadPemFile(path));
  PERCH_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, 2 * text.size() + kBomBytes));
  if (absl::StrContains(bytes, '\n') || !absl::StrContains(bytes, '\r')) return text;
  return absl::InvalidArgumentError(path + " has CR alone for its line ends; save it with LF");
}

absl::Status CheckTlsFiles(const TlsFiles& files) {
  PERCH_ASSIGN_OR_RETURN(const std::string authority, ReadPlainPem(files.authority));
  PERCH_RETURN_IF_ERROR(WithContext(files.authority, ReadCertificate(authority).status()));
  KeyPair pair;
  PERCH_ASSIGN_OR_RETURN(pair.certificate, ReadPlainPem(files.certificate));
  PERCH_ASSIGN_OR_RETURN(pair.key, ReadPlainPem(files.key));
  return WithContext(absl::StrCat(files.certificate, " and ", files.key), CheckKeyPair(pair));
}

}  // namespace

absl::StatusOr<Dialer> Dialer::Open(const TlsFiles& files) {
  PERCH_RETURN_IF_ERROR(CheckTlsFiles(files));
  grpc::experimental::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.authority, kRereadSeconds));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  Dialer dialer;
  dialer.credentials_ = grpc::experimental::TlsCredentials(options);
  return dialer;
}

std::shared_ptr<grpc::Channel> Dialer::Dial(const std::string& address, bool pings) const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Or a new channel would inherit the dead connection that it is to replace.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3000);
  if (pings) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 2000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 3000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  return grpc::CreateCustomChannel("dns:///" + address, credentials_, arguments);
}

std::unique_ptr<grpc::ClientContext> NewContext(const Target& target, const CallOptions& options) {
  std::unique_ptr<grpc::ClientContext> context =
      options.parent != nullptr ? grpc::ClientContext::FromCallbackServerContext(*options.parent)
                                : std::make_unique<grpc::ClientContext>();
  if (options.timeout < absl::Hours(24 * 365)) {
    context->set_deadline(absl::ToChronoTime(absl::Now() + options.timeout));
  }
  for (const Headers* headers : {&target.headers, &options.headers}) {
    for (const auto& [name, value] : *headers) context->AddMetadata(name, value);
  }
  return context;
}

absl::Status StatusOfCall(const Target& target, const grpc::Status& status,
                          const grpc::ClientContext& context) {
  if (status.ok()) return absl::OkStatus();
  absl::Status error(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto reason = trailers.find("perch-error"); reason != trailers.end()) {
    return WithReason(error, {reason->second.data(), reason->second.size()});
  }
  switch (error.code()) {
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnimplemented:
      return WithContext(target.name, error);
    default:
      return Unreachable(
          absl::StrCat(target.name, " does not answer (", OneLine(error.message(), 200), ")"));
  }
}

absl::Status NoAddress(const Target& target) {
  return Unreachable(target.name + " has no known address");
}

std::vector<Reply> CallEach(const std::vector<Target>& targets, const std::string& path,
                            const std::string& request, const CallOptions& options,
                            const std::function<bool(const Reply&)>& is_enough) {
  struct Open {
    std::unique_ptr<grpc::ClientContext> context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer response;
    grpc::Status status;
  };
  grpc::CompletionQueue queue;
  std::vector<Open> calls(targets.size());
  std::vector<Reply> replies(targets.size());
  const grpc::ByteBuffer bytes = ToBuffer(request);
  size_t open = 0;
  for (size_t index = 0; index < targets.size(); ++index) {
    if (targets[index].channel == nullptr) {
      replies[index] = NoAddress(targets[index]);
      continue;
    }
    Open& call = calls[index];
    call.context = NewContext(targets[index], options);
    call.reader = grpc::GenericStub(targets[index].channel)
                      .PrepareUnaryCall(call.context.get(), path, bytes, &queue);
    call.reader->StartCall();
    call.reader->Finish(&call.response, &call.status, &call);
    ++open;
  }
  void* tag = nullptr;
  for (bool ok = false; open > 0 && queue.Next(&tag, &ok); --open) {
    const Open& call = *static_cast<Open*>(tag);
    const size_t index = &call - calls.data();
    const absl::Status status = StatusOfCall(targets[index], call.status, *call.context);
    replies[index] = status.ok() ? Reply(FromBuffer(call.response)) : Reply(status);
    if (!is_enough || !is_enough(replies[index])) continue;
    for (const Open& other : calls) {
      if (other.context != nullptr) other.context->TryCancel();
    }
  }
  Drain(queue);
  return replies;
}

struct Duplex::State {
  // One for each kind of operation, of which at most one is under way.
  struct Operation {
    bool is_open = false;
    bool ok = false;
  };

  bool Await(const Operation& operation, absl::Time deadline) {
    while (operation.is_open) {
      void* tag = nullptr;
      bool ok = false;
      if (queue.AsyncNext(&tag, &ok, absl::ToChronoTime(deadline)) !=
          grpc::CompletionQueue::GOT_EVENT) {
        return false;
      }
      *static_cast<Operation*>(tag) = {.is_open = false, .ok = ok};
    }
    return true;
  }

  grpc::CompletionQueue queue;
  std::unique_ptr<grpc::ClientContext> context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  grpc::ByteBuffer incoming;
  Operation writing{.is_open = true};
  Operation reading;
};

Duplex::Duplex(const Target& target, const std::string& path) : state_(std::make_unique<State>()) {
  state_->context = NewContext(target, {});
  state_->stream =
      grpc::GenericStub(target.channel).PrepareCall(state_->context.get(), path, &state_->queue);
  state_->stream->StartCall(&state_->writing);
}

Duplex::~Duplex() {
  state_->context->TryCancel();
  Drain(state_->queue);
}

bool Duplex::Write(const google::protobuf::MessageLite& message, absl::Time deadline) {
  State::Operation& writing = state_->writing;
  if (!state_->Await(writing, deadline) || !writing.ok) return false;
  writing.is_open = true;
  state_->stream->Write(ToBuffer(message.SerializeAsString()), &writing);
  return state_->Await(writing, deadline) && writing.ok;
}

Duplex::Heard Duplex::Read(google::protobuf::MessageLite& message, absl::Time deadline) {
  State::Operation& reading = state_->reading;
  if (!std::exchange(reading.is_open, true)) state_->stream->Read(&state_->incoming, &reading);
  if (!state_->Await(reading, deadline)) return Heard::kSilent;
  return reading.ok && message.ParseFromString(FromBuffer(state_->incoming)) ? Heard::kMessage
                                                                             : Heard::kEnded;
}

}  // namespace perch
