// Shows the thread sanitizer the ordering that Debian's uninstrumented gRPC and Abseil provide.
// Only the sanitized `perch` links this. Each function stands in front of the library's own, and
// calls it.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpc/support/sync.h>
#include <grpcpp/support/server_callback.h>

#include "absl/synchronization/mutex.h"

// As in <sanitizer/tsan_interface.h>, which comes with the compiler's optional runtime.
void Acquire(void* address) asm("__tsan_acquire");
void Release(void* address) asm("__tsan_release");

namespace {

// The library's definition of the function that calls this.
template <typename Function>
[[gnu::noinline]] Function* Original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

// Stands in for a reactor until its OnCancel has run, and then deletes itself.
class CancelRelay final : public grpc::internal::ServerReactor {
 public:
  CancelRelay(ServerReactor* reactor, void* references)
      : reactor_(reactor), references_(references) {}

  bool InternalInlineable() override { return reactor_->InternalInlineable(); }
  void OnDone() override { reactor_->OnDone(); }
  void OnCancel() override {
    reactor_->OnCancel();
    Release(references_);
    delete this;
  }

 private:
  ServerReactor* reactor_;
  void* references_;
};

}  // namespace

void absl::Mutex::Lock() {
  static auto* const original = Original<void(Mutex*)>();
  original(this);
  Acquire(this);
}

void absl::Mutex::Unlock() {
  static auto* const original = Original<void(Mutex*)>();
  Release(this);
  original(this);
}

int gpr_cv_wait(gpr_cv* cv, gpr_mu* mu, gpr_timespec abs_deadline) {
  static auto* const original = Original<decltype(gpr_cv_wait)>();
  Release(mu);
  const int timed_out = original(cv, mu, abs_deadline);
  Acquire(mu);
  return timed_out;
}

// What comes before the start of a batch comes before the delivery of its tag.
grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static auto* const original = Original<decltype(grpc_call_start_batch)>();
  Release(tag);
  return original(call, ops, nops, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const original = Original<decltype(grpc_completion_queue_next)>();
  const grpc_event event = original(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) Acquire(event.tag);
  return event;
}

// A call's two counters are changed both in gRPC's headers, which the sanitizer sees, and in its
// library, which it does not.
void grpc::internal::ServerCallbackCall::CallOnCancel(ServerReactor* reactor) {
  static auto* const original = Original<void(ServerCallbackCall*, ServerReactor*)>();
  Acquire(&on_cancel_conditions_remaining_);
  original(this, new CancelRelay(reactor, &callbacks_outstanding_));
}

void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool inline_ondone) {
  static auto* const original = Original<void(ServerCallbackCall*, bool)>();
  Acquire(&callbacks_outstanding_);
  original(this, inline_ondone);
}
