// gRPC's callback API, adapted to work that is done on the daemon's own threads. No call holds a
// thread while it waits.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_callback.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/error_reason.h"
#include "base/event_loop.h"
#include "base/status.h"
#include "base/text.h"
#include "supervisor/access/call_status.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Ends a unary call before it has done anything.
inline grpc::ServerUnaryReactor* Refuse(grpc::CallbackServerContext& context,
                                        const absl::Status& error) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  reactor->Finish(ToGrpc(context, error));
  return reactor;
}

// If the gate admits a unary call, answers it with what `work` returns on `executor`, given the
// caller.
template <typename Request, typename Executor, typename Work>
grpc::ServerUnaryReactor* Answer(const Gate& gate, grpc::CallbackServerContext* context,
                                 const Request* request, Executor& executor, Work work) {
  absl::StatusOr<Caller> caller = gate.Admit(*context, *request);
  if (!caller.ok()) return Refuse(*context, caller.status());
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  executor.Post([context, reactor, work = std::move(work), caller = *std::move(caller)]() mutable {
    const absl::Status status = work(std::as_const(caller));
    // Before the answer, on which the client may open its next call.
    caller.open_call.reset();
    reactor->Finish(ToGrpc(*context, status));
  });
  return reactor;
}

// The same, where `work` gets the tenant and returns the value for `result`.
template <typename Request, typename Executor, typename Result, typename Work>
grpc::ServerUnaryReactor* AnswerForTenant(const Gate& gate, grpc::CallbackServerContext* context,
                                          const Request* request, Executor& executor,
                                          Result* result, Work work) {
  return Answer(gate, context, request, executor, [=](const Caller& caller) -> absl::Status {
    PERCH_ASSIGN_OR_RETURN(*result, work(caller.tenant));
    return absl::OkStatus();
  });
}

// The same, where `work` changes tokens or canaries through the writer that it also gets.
template <typename Request, typename Result, typename Work>
grpc::ServerUnaryReactor* AnswerWithChange(
    Services& services, grpc::CallbackServerContext* context, const Request* request,
    Result* result, Work work,
    google::protobuf::RepeatedPtrField<std::string>* unanswered_nodes = nullptr) {
  absl::StatusOr<Caller> caller = services.gate.Admit(*context, *request);
  if (!caller.ok()) return Refuse(*context, caller.status());
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  const auto shared = std::make_shared<Caller>(*std::move(caller));
  services.ChangeShared(
      [=](const BatchWriter& write) -> absl::Status {
        PERCH_ASSIGN_OR_RETURN(*result, work(std::as_const(*shared), write));
        return absl::OkStatus();
      },
      [=](const absl::StatusOr<Unaware>& unaware) {
        if (unaware.ok() && unanswered_nodes != nullptr)
          unanswered_nodes->Assign(unaware->begin(), unaware->end());
        shared->open_call.reset();
        reactor->Finish(ToGrpc(*context, unaware.status()));
      });
  return reactor;
}

// A server stream that asks for more only when the client has taken the last, so a slow reader
// costs no memory. It lives until gRPC and its own tasks are done with it.
template <typename Response>
class PullStream : public grpc::ServerWriteReactor<Response>,
                   public std::enable_shared_from_this<PullStream<Response>> {
 public:
  // Call it once, on a new stream.
  void Begin() { self_ = this->shared_from_this(); }

  // There may be something new to pull. Safe to call from any thread.
  void Wake() {
    std::unique_lock lock(mutex_);
    woken_ = true;
    if (!working_) Continue(std::move(lock));
  }

  // Ends the stream after what was already pulled. Safe to call from any thread.
  void End(const absl::Status& status) {
    std::unique_lock lock(mutex_);
    if (!ending_) ending_ = status;
    if (!working_) Continue(std::move(lock));
  }

 protected:
  // `caller` is the gate's answer. If it is an error, that is all that the stream gives.
  PullStream(grpc::CallbackServerContext& context, absl::StatusOr<Caller> caller, WorkerPool& pool)
      : context_(context), caller_(std::move(caller)), pool_(pool) {}

  const absl::StatusOr<Caller>& caller() const { return caller_; }

  // Runs on the pool, one call at a time. No responses mean: wait for Wake or End.
  virtual absl::StatusOr<std::vector<Response>> Pull() = 0;

 private:
  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    pending_.pop_front();
    cancelled_ |= !ok;
    Continue(std::move(lock));
  }

  void OnCancel() override {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    if (!working_) Continue(std::move(lock));
  }

  void OnDone() override { self_.reset(); }

  // Starts the one next piece of work. gRPC is called without the lock, since it may call back.
  void Continue(std::unique_lock<std::mutex> lock) {
    working_ = true;
    if (cancelled_ || (ending_ && pending_.empty())) {
      const grpc::Status status = cancelled_ ? grpc::Status::CANCELLED : ToGrpc(context_, *ending_);
      lock.unlock();
      this->Finish(status);
    } else if (!pending_.empty()) {
      const Response* next = &pending_.front();
      lock.unlock();
      this->StartWrite(next);
    } else if (std::exchange(woken_, false)) {
      pool_.Post([self = this->shared_from_this()] { self->PullAndContinue(); });
    } else {
      working_ = false;
    }
  }

  void PullAndContinue() {
    const absl::Status access = caller_.ok() ? caller_->CheckStillValid() : caller_.status();
    absl::StatusOr<std::vector<Response>> responses = access.ok() ? Pull() : access;
    std::unique_lock lock(mutex_);
    if (!responses.ok()) {
      ending_ = responses.status();
    } else if (!responses->empty()) {
      woken_ = true;
      for (Response& response : *responses) pending_.push_back(std::move(response));
    }
    Continue(std::move(lock));
  }

  grpc::CallbackServerContext& context_;
  const absl::StatusOr<Caller> caller_;
  WorkerPool& pool_;
  std::shared_ptr<PullStream> self_;

  std::mutex mutex_;
  std::deque<Response> pending_;
  std::optional<absl::Status> ending_;
  // A pull or a write is under way, or the stream is finished.
  bool working_ = false;
  bool woken_ = false;
  bool cancelled_ = false;
};

}  // namespace perch
