#include "supervisor/cluster/front.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/alarm.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>

#include <deque>

#include "absl/time/clock.h"
#include "supervisor/access/call_status.h"
#include "supervisor/cluster/bytes.h"
#include "supervisor/telemetry/rpc_methods.h"

namespace perch {
namespace {

using google::protobuf::MethodDescriptor;
using grpc::ByteBuffer;

struct FrontMethod {
  const MethodDescriptor* descriptor;
  std::string path;
  ElasticPool* pool;
  std::function<void(FrontCallPtr)> route;
};

class Upstream;

// On the wire every kind of method is a stream in both directions, so this one class serves all.
// gRPC runs no reaction inside a call that starts an operation, so those are made with the lock
// held.
class Downstream final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>,
                         public FrontCall,
                         public std::enable_shared_from_this<Downstream> {
 public:
  Downstream(grpc::CallbackServerContext& context, const FrontMethod& method)
      : context_(context), method_(method) {}

  void Begin(const Gate& gate) {
    self_ = shared_from_this();
    absl::StatusOr<Caller> caller =
        gate.Identify(context_, method_.descriptor->input_type()->name());
    if (!caller.ok()) return End(caller.status());
    caller_ = *std::move(caller);
    if (method_.descriptor->client_streaming()) {
      // A client that cannot read its input twice waits for this.
      context_.AddInitialMetadata("perch-admitted", "true");
      StartSendInitialMetadata();
    }
    Read([this](const ByteBuffer* message) {
      if (message == nullptr) return End(absl::InvalidArgumentError("the call has no request"));
      first_message_ = FromBuffer(*message);
      Post([self = shared_from_this()] { self->method_.route(self); });
    });
  }

  const std::string& path() const override { return method_.path; }
  const std::string& first_message() const override { return first_message_; }
  Caller& caller() override { return caller_; }

  CallOptions Options() const override {
    CallOptions options{.parent = &context_};
    if (caller_.token) options.headers.emplace_back(kActAsKey, caller_.token_id());
    return options;
  }

  absl::Status CheckWanted() const override {
    const std::lock_guard lock(mutex_);
    return is_cancelled_ ? absl::CancelledError("the call was cancelled")
                         : caller_.CheckStillValid();
  }

  void End(const absl::Status& status) override { Conclude(status, nullptr); }

  void Answer(const Reply& reply) override {
    const ByteBuffer response = ToBuffer(reply.value_or(""));
    Conclude(reply.status(), reply.ok() ? &response : nullptr);
  }

  void Send(const std::string& response, std::function<void()> then) override {
    Write(ToBuffer(response), [this, then = std::move(then)](bool) { Post(then); });
  }

  void After(absl::Duration delay, std::function<void()> then) override {
    const std::lock_guard lock(mutex_);
    alarm_ = std::make_unique<grpc::Alarm>();
    alarm_->Set(absl::ToChronoTime(absl::Now() + (is_cancelled_ ? absl::ZeroDuration() : delay)),
                [pool = method_.pool, then = std::move(then)](bool) mutable {
                  // Moved out, since it holds this call, which holds the alarm.
                  pool->Post(std::exchange(then, nullptr));
                });
  }

  void Pass(Relay relay) override;

 private:
  friend class Upstream;

  void Post(std::function<void()> task) const { method_.pool->Post(std::move(task)); }

  // `then` gets null at the end of the client's messages.
  void Read(std::function<void(const ByteBuffer*)> then) {
    std::unique_lock lock(mutex_);
    if (has_ended_) {
      lock.unlock();
      return then(nullptr);
    }
    on_read_ = std::move(then);
    StartRead(&incoming_);
  }

  void Write(const ByteBuffer& response, std::function<void(bool)> then) {
    const std::lock_guard lock(mutex_);
    outgoing_ = response;
    on_written_ = std::move(then);
    StartWrite(&outgoing_);
  }

  void Conclude(const absl::Status& status, const ByteBuffer* response) {
    const std::shared_ptr<Downstream> alive = shared_from_this();
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
    // Before the answer, on which the client may open its next call.
    caller_.open_call.reset();
    if (response != nullptr) {
      outgoing_ = *response;
      return StartWriteAndFinish(&outgoing_, {}, grpc::Status::OK);
    }
    // Without a reason, a client takes it for the lost connection that it is.
    Finish(is_cancelled_ ? grpc::Status::CANCELLED : ToGrpc(context_, status));
  }

  template <typename Callback>
  Callback Take(Callback& callback) {
    const std::lock_guard lock(mutex_);
    return std::exchange(callback, nullptr);
  }

  void OnReadDone(bool ok) override { Take(on_read_)(ok ? &incoming_ : nullptr); }
  void OnWriteDone(bool ok) override { Take(on_written_)(ok); }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
    if (alarm_ != nullptr) alarm_->Cancel();
  }

  void OnDone() override { Take(self_); }

  grpc::CallbackServerContext& context_;
  const FrontMethod& method_;
  Caller caller_;
  std::string first_message_;
  std::shared_ptr<Downstream> self_;

  mutable std::mutex mutex_;
  ByteBuffer incoming_;
  ByteBuffer outgoing_;
  std::function<void(const ByteBuffer*)> on_read_;
  std::function<void(bool)> on_written_;
  std::unique_ptr<grpc::Alarm> alarm_;
  bool is_cancelled_ = false;
  bool has_ended_ = false;
};

// One relay. Its hold lasts until the target has sent all, so gRPC ends it only when no write to
// the client is under way.
class Upstream final : public grpc::ClientBidiReactor<ByteBuffer, ByteBuffer>,
                       public std::enable_shared_from_this<Upstream> {
 public:
  Upstream(std::shared_ptr<Downstream> client, FrontCall::Relay relay)
      : client_(std::move(client)),
        method_(*client_->method_.descriptor),
        relay_(std::move(relay)) {}

  void Begin() {
    self_ = shared_from_this();
    CallOptions options = client_->Options();
    options.timeout = relay_.timeout;
    context_ = NewContext(relay_.target, options);
    grpc::GenericStub(relay_.target.channel)
        .PrepareBidiStreamingCall(context_.get(), client_->path(), {}, this);
    outgoing_ = ToBuffer(std::exchange(relay_.request, {}));
    AddHold();
    StartWrite(&outgoing_, method_.client_streaming() ? grpc::WriteOptions()
                                                      : grpc::WriteOptions().set_last_message());
    StartRead(&incoming_);
    StartCall();
  }

 private:
  void OnWriteDone(bool ok) override {
    if (!ok || !method_.client_streaming()) return;
    client_->Read([self = shared_from_this()](const ByteBuffer* message) {
      const std::lock_guard lock(self->mutex_);
      if (!self->is_held_) return;
      if (message == nullptr) return self->StartWritesDone();
      self->outgoing_ = *message;
      self->StartWrite(&self->outgoing_);
    });
  }

  void OnReadDone(bool ok) override {
    if (!ok || !method_.server_streaming()) return Release();
    if (relay_.on_response) relay_.on_response(FromBuffer(incoming_));
    client_->Write(incoming_, [this](bool was_taken) {
      if (was_taken) return StartRead(&incoming_);
      context_->TryCancel();
      Release();
    });
  }

  void Release() {
    {
      const std::lock_guard lock(mutex_);
      is_held_ = false;
    }
    RemoveHold();
  }

  void OnDone(const grpc::Status& result) override {
    const std::shared_ptr<Upstream> last = std::move(self_);
    const absl::Status status = StatusOfCall(relay_.target, result, *context_);
    // It refers to the client's call, and must not outlive it.
    context_.reset();
    if (status.ok() && !method_.server_streaming()) return client_->Conclude(status, &incoming_);
    if (!relay_.on_end) return client_->End(status);
    client_->Post([on_end = std::move(relay_.on_end), status] { on_end(status); });
  }

  const std::shared_ptr<Downstream> client_;
  const MethodDescriptor& method_;
  FrontCall::Relay relay_;
  std::shared_ptr<Upstream> self_;
  std::unique_ptr<grpc::ClientContext> context_;
  ByteBuffer incoming_;
  std::mutex mutex_;
  ByteBuffer outgoing_;
  bool is_held_ = true;
};

void Downstream::Pass(Relay relay) {
  if (relay.target.channel != nullptr) {
    return std::make_shared<Upstream>(shared_from_this(), std::move(relay))->Begin();
  }
  const absl::Status failure = NoAddress(relay.target);
  relay.on_end ? relay.on_end(failure) : End(failure);
}

// Built as generated code builds one, and not a generic service, so that reflection lists it.
class FrontService final : public grpc::Service {
 public:
  void Add(FrontMethod added, const Gate& gate) {
    const FrontMethod& method = methods_.emplace_back(std::move(added));
    AddMethod(new grpc::internal::RpcServiceMethod(
        method.path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(static_cast<int>(methods_.size()) - 1,
                          new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                              [&method, &gate](grpc::CallbackServerContext* context) {
                                const auto call = std::make_shared<Downstream>(*context, method);
                                call->Begin(gate);
                                return call.get();
                              }));
  }

 private:
  std::deque<FrontMethod> methods_;
};

}  // namespace

std::vector<std::shared_ptr<grpc::Service>> MakeFront(
    const Gate& gate, ElasticPool& pool, const std::function<void(FrontCallPtr)>& route) {
  std::vector<std::shared_ptr<grpc::Service>> services;
  std::shared_ptr<FrontService> service;
  for (const MethodDescriptor* method : RpcMethods()) {
    if (method->index() == 0) services.push_back(service = std::make_shared<FrontService>());
    service->Add({method, absl::StrCat("/", method->service()->full_name(), "/", method->name()),
                  &pool, route},
                 gate);
  }
  return services;
}

}  // namespace perch
