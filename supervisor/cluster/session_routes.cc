#include "base/steady_time.h"
#include "supervisor/cluster/errors.h"
#include "supervisor/cluster/routes.h"
#include "supervisor/sessions/event_reader.h"

namespace perch {
namespace {

// Each try reads etcd and the archive, and an owner can be away for days.
constexpr absl::Duration kFirstPause = absl::Milliseconds(250);
constexpr absl::Duration kLongestPause = absl::Seconds(5);
// For the owner's answer to arrive after a wait's timeout.
constexpr absl::Duration kWaitSlack = absl::Seconds(2);

v1::GetSessionRequest NameOfSession(const std::string& id) {
  v1::GetSessionRequest name;
  name.set_id(id);
  return name;
}

// Follows a session across the times when its owner does not answer.
template <typename Request>
class Pursuit : public std::enable_shared_from_this<Pursuit<Request>> {
 public:
  Pursuit(const Routing& routing, FrontCallPtr call, Request request)
      : routing_(routing), call_(std::move(call)), request_(std::move(request)) {}
  virtual ~Pursuit() = default;

  void Try() {
    if (const absl::Status wanted = call_->CheckWanted(); !wanted.ok()) return call_->End(wanted);
    const absl::StatusOr<Whereabouts> found =
        routing_.locator.FindSession(call_->caller().tenant, NameOfSession(request_.id()));
    if (!found.ok() && !IsUnreachable(found.status())) return call_->End(found.status());
    if (!found.ok()) return Miss(found.status());
    where_ = *found;
    if (where_.claim) request_.set_id(where_.claim->second.session_id());
    if (where_.owner.is_removed()) return Miss(Unreachable("its node was removed"));
    FrontCall::Relay relay = MakeRelay();
    relay.target = where_.owner.target;
    relay.on_end = [self = this->shared_from_this()](const absl::Status& status) {
      IsUnreachable(status) ? self->Miss(status) : self->OnAnswered(status);
    };
    call_->Pass(std::move(relay));
  }

 protected:
  // Without its target.
  virtual FrontCall::Relay MakeRelay() = 0;
  // The owner has ended the call.
  virtual void OnAnswered(const absl::Status& status) { call_->End(status); }
  virtual void OnEnded(const v1::Session& session) = 0;
  // `session` says UNREACHABLE, or is `why` if not even its claim could be read.
  virtual void OnUnreachable(const absl::StatusOr<v1::Session>& session,
                             const absl::Status& why) = 0;

  void TryAgain(absl::Duration at_the_latest = absl::InfiniteDuration()) {
    const absl::Duration pause = std::exchange(pause_, std::min(pause_ * 1.25, kLongestPause));
    call_->After(std::min(pause, at_the_latest),
                 [self = this->shared_from_this()] { self->Try(); });
  }

  const Routing& routing_;
  const FrontCallPtr call_;
  Request request_;

 private:
  void Miss(const absl::Status& why) {
    if (const absl::Status wanted = call_->CheckWanted(); !wanted.ok()) return call_->End(wanted);
    const absl::StatusOr<v1::Session> session = routing_.locator.StandIn(where_, why);
    if (session.ok() && IsTerminal(session->state())) return OnEnded(*session);
    OnUnreachable(session, why);
  }

  Whereabouts where_;
  absl::Duration pause_ = kFirstPause;
};

template <typename Response>
void AnswerWithSession(FrontCall& call, const absl::StatusOr<v1::Session>& session) {
  if (!session.ok()) return call.End(session.status());
  Response response;
  *response.mutable_session() = *session;
  call.Answer(response.SerializeAsString());
}

class Cancelling final : public Pursuit<v1::CancelSessionRequest> {
 public:
  using Pursuit::Pursuit;

 private:
  FrontCall::Relay MakeRelay() override { return {.request = request_.SerializeAsString()}; }
  void OnEnded(const v1::Session& session) override {
    AnswerWithSession<v1::CancelSessionResponse>(*call_, session);
  }
  void OnUnreachable(const absl::StatusOr<v1::Session>&, const absl::Status& why) override {
    call_->End(WithContext("the session may not be cancelled", why));
  }
};

class Waiting final : public Pursuit<v1::WaitSessionRequest> {
 public:
  using Pursuit::Pursuit;

 private:
  absl::Duration Left() const { return std::max(end_ - SteadyNow(), absl::ZeroDuration()); }

  FrontCall::Relay MakeRelay() override {
    if (request_.has_timeout()) *request_.mutable_timeout() = ToProto(Left());
    return {.request = request_.SerializeAsString(), .timeout = Left() + kWaitSlack};
  }
  void OnEnded(const v1::Session& session) override {
    AnswerWithSession<v1::WaitSessionResponse>(*call_, session);
  }
  void OnUnreachable(const absl::StatusOr<v1::Session>& session, const absl::Status&) override {
    if (Left() > absl::ZeroDuration()) return TryAgain(Left());
    AnswerWithSession<v1::WaitSessionResponse>(*call_, session);
  }

  const absl::Time end_ =
      request_.has_timeout() ? SteadyNow() + FromProto(request_.timeout()) : absl::InfiniteFuture();
};

class Watching final : public Pursuit<v1::WatchSessionRequest> {
 public:
  using Pursuit::Pursuit;

 private:
  FrontCall::Relay MakeRelay() override {
    // The owner sends a state only if it differs from the cursor's, which the client has been told
    // to doubt.
    v1::WatchSessionRequest request = request_;
    if (has_told_) request.set_cursor(EventReader::WithoutState(request.cursor()));
    return {.request = request.SerializeAsString(),
            .on_response = [this](const std::string& bytes) {
              v1::WatchSessionResponse response;
              if (response.ParseFromString(bytes)) request_.set_cursor(response.cursor());
              has_told_ = false;
            }};
  }

  // An heir has the record without the output.
  void OnAnswered(const absl::Status& status) override {
    if (!absl::IsNotFound(status) || routing_.node.archive == nullptr) return call_->End(status);
    const absl::StatusOr<v1::Session> session = routing_.locator.Fetch(
        call_->caller().tenant, NameOfSession(request_.id()), call_->Options());
    session.ok() && IsTerminal(session->state()) ? OnEnded(*session) : call_->End(status);
  }

  // This node's handler finds it as a guest, and its output in the archive.
  void OnEnded(const v1::Session& session) override {
    for (const v1::ArtifactRef* output : {&session.stdout(), &session.stderr()}) {
      if (output->size() == 0 || routing_.node.archive == nullptr) continue;
      const auto borrowed = routing_.node.archive->Borrow(session.tenant(), output->ref(), true);
      if (!borrowed.ok()) return call_->End(borrowed.status());
    }
    routing_.locator.Host(session);
    FrontCall::Relay relay = MakeRelay();
    relay.target = routing_.own();
    relay.on_response = nullptr;
    call_->Pass(std::move(relay));
  }

  void OnUnreachable(const absl::StatusOr<v1::Session>& session, const absl::Status& why) override {
    const auto go_on = [this, self = shared_from_this(), why] {
      request_.no_follow() ? call_->End(why) : TryAgain();
    };
    if (!session.ok() || std::exchange(has_told_, true)) return go_on();
    v1::WatchSessionResponse response;
    response.set_cursor(EventReader::WithoutState(request_.cursor()));
    *response.mutable_session() = *session;
    call_->Send(response.SerializeAsString(), go_on);
  }

  // The last that the client got says UNREACHABLE.
  bool has_told_ = false;
};

template <typename Kind, typename Request>
absl::Status Pursue(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(Request request, RequestOf<Request>(*call));
  std::make_shared<Kind>(routing, call, std::move(request))->Try();
  return absl::OkStatus();
}

}  // namespace

absl::Status RouteGet(const Routing& routing, const FrontCallPtr& call) {
  PERCH_ASSIGN_OR_RETURN(const auto request, RequestOf<v1::GetSessionRequest>(*call));
  AnswerWithSession<v1::GetSessionResponse>(
      *call, routing.locator.Fetch(call->caller().tenant, request, call->Options()));
  return absl::OkStatus();
}

absl::Status RouteCancel(const Routing& routing, const FrontCallPtr& call) {
  return Pursue<Cancelling, v1::CancelSessionRequest>(routing, call);
}

absl::Status RouteWait(const Routing& routing, const FrontCallPtr& call) {
  return Pursue<Waiting, v1::WaitSessionRequest>(routing, call);
}

absl::Status RouteWatch(const Routing& routing, const FrontCallPtr& call) {
  return Pursue<Watching, v1::WatchSessionRequest>(routing, call);
}

}  // namespace perch
