#include "supervisor/api/session_calls.h"

#include "base/proto_time.h"
#include "supervisor/sessions/event_reader.h"

namespace perch {
namespace {

// Tells a quiet call soon after its token has ended. For the loop's thread only.
class AccessWatch {
 public:
  AccessWatch(EventLoop& loop, const Caller& caller, Task on_end)
      : loop_(loop), token_(caller.token), on_end_(std::move(on_end)) {
    Arm();
  }

 private:
  void Arm() {
    if (!token_) return;
    next_ =
        loop_.After(absl::Seconds(1), [this] { token_->CheckValid().ok() ? Arm() : on_end_(); });
  }

  EventLoop& loop_;
  const std::shared_ptr<LiveToken> token_;
  const Task on_end_;
  Pending next_;
};

// All of its work is on the loop's thread, its deletion included.
class WaitCall final : public grpc::ServerUnaryReactor {
 public:
  WaitCall(grpc::CallbackServerContext& context, Caller caller, EventLoop& loop,
           v1::WaitSessionResponse& response)
      : context_(context), caller_(std::move(caller)), loop_(loop), response_(response) {}

  void Begin(SessionManager& manager, const v1::WaitSessionRequest& request) {
    observer_ = std::make_shared<Observer>([this](const Progress& progress) {
      session_ = progress.session;
      if (IsTerminal(session_->state())) Reply(absl::OkStatus());
    });
    const absl::Status found = manager.Observe(caller_.tenant, request.id(), observer_);
    if (!found.ok()) Reply(found);
    access_.emplace(loop_, caller_, [this] { Reply(absl::OkStatus()); });
    // gRPC frees the request once the call is finished.
    if (finished_ || !request.has_timeout()) return;
    timeout_ = loop_.After(FromProto(request.timeout()), [this] { Reply(absl::OkStatus()); });
  }

 private:
  void Reply(absl::Status status) {
    if (std::exchange(finished_, true)) return;
    status.Update(caller_.CheckStillValid());
    caller_.open_call.reset();
    if (status.ok()) *response_.mutable_session() = *session_;
    Finish(ToGrpc(context_, status));
  }

  void OnCancel() override {
    loop_.Post([this] {
      if (!std::exchange(finished_, true)) Finish(grpc::Status::CANCELLED);
    });
  }

  void OnDone() override {
    loop_.Post([this] { delete this; });
  }

  grpc::CallbackServerContext& context_;
  Caller caller_;
  EventLoop& loop_;
  v1::WaitSessionResponse& response_;
  std::shared_ptr<Observer> observer_;
  std::shared_ptr<const v1::Session> session_;
  Pending timeout_;
  std::optional<AccessWatch> access_;
  bool finished_ = false;
};

class WatchCall final : public PullStream<v1::WatchSessionResponse> {
 public:
  WatchCall(grpc::CallbackServerContext& context, Services& services,
            v1::WatchSessionRequest request)
      : PullStream(context, services.gate.Admit(context, request), services.reads),
        services_(services),
        loop_(services.loop),
        request_(std::move(request)) {}

  ~WatchCall() override {
    if (access_) loop_.Post([access = std::move(access_)] {});
  }

  // On the loop's thread.
  absl::Status Subscribe(SessionManager& manager) {
    PERCH_RETURN_IF_ERROR(caller().status());
    observer_ =
        std::make_shared<Observer>([this, weak = weak_from_this()](const Progress& progress) {
          if (const auto alive = weak.lock()) OnProgress(progress);
        });
    if (caller()->token) {
      access_ = std::make_shared<AccessWatch>(loop_, *caller(), [weak = weak_from_this()] {
        if (const auto alive = weak.lock()) alive->Wake();
      });
    }
    return manager.Observe(caller()->tenant, request_.id(), observer_);
  }

 private:
  void OnProgress(const Progress& progress) {
    if (request_.no_follow() && !progress.output_is_known) return;
    {
      const std::lock_guard lock(mutex_);
      // Without following, the first progress is the end, unless its spool is about to go.
      if (request_.no_follow() && progress_.session && !IsTerminal(progress.session->state()))
        return;
      progress_ = progress;
    }
    Wake();
  }

  Progress Latest() {
    const std::lock_guard lock(mutex_);
    return progress_;
  }

  absl::StatusOr<std::vector<v1::WatchSessionResponse>> Pull() override {
    const Progress progress = Latest();
    if (!reader_) {
      PERCH_ASSIGN_OR_RETURN(reader_, EventReader::Open(services_, *progress.session, request_));
    }
    auto responses = reader_->Next(progress);
    if (absl::IsNotFound(responses.status()) && Latest().session != progress.session) return Pull();
    const bool caught_up = responses.ok() && responses->empty();
    if (caught_up && (request_.no_follow() || IsTerminal(progress.session->state()))) {
      End(absl::OkStatus());
    }
    return responses;
  }

  const Services& services_;
  EventLoop& loop_;
  const v1::WatchSessionRequest request_;
  std::shared_ptr<Observer> observer_;
  std::shared_ptr<AccessWatch> access_;
  std::unique_ptr<EventReader> reader_;
  std::mutex mutex_;
  Progress progress_;
};

}  // namespace

grpc::ServerUnaryReactor* StartWait(grpc::CallbackServerContext& context, Services& services,
                                    SessionManager& manager, const v1::WaitSessionRequest& request,
                                    v1::WaitSessionResponse& response) {
  absl::StatusOr<Caller> caller = services.gate.Admit(context, request);
  if (!caller.ok()) return Refuse(context, caller.status());
  auto* call = new WaitCall(context, *std::move(caller), services.loop, response);
  services.loop.Post([call, &manager, &request] { call->Begin(manager, request); });
  return call;
}

grpc::ServerWriteReactor<v1::WatchSessionResponse>* StartWatch(
    grpc::CallbackServerContext& context, Services& services, SessionManager& manager,
    const v1::WatchSessionRequest& request) {
  const auto call = std::make_shared<WatchCall>(context, services, request);
  call->Begin();
  services.loop.Post([call, &manager] {
    if (const absl::Status status = call->Subscribe(manager); !status.ok()) call->End(status);
  });
  return call.get();
}

}  // namespace perch
