#include "supervisor/cli/cancel_on_interrupt.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "absl/time/clock.h"

namespace perch {
namespace {

// Tools such as timeout(1) signal a process and then its group. Signals this close count as one.
constexpr absl::Duration kEchoWindow = absl::Milliseconds(10);

sem_t wake;
std::atomic<bool> signalled = false;

void OnSignal(int) {
  signalled = true;
  sem_post(&wake);
}

void HandleSignals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

}  // namespace

CancelOnInterrupt::CancelOnInterrupt(Context& context) {
  sem_init(&wake, 0, 0);
  HandleSignals(OnSignal);
  thread_ = std::thread([this, &context] { CancelWhenInterrupted(context); });
}

CancelOnInterrupt::~CancelOnInterrupt() {
  if (!has_id_) id_.set_value("");
  HandleSignals(SIG_DFL);
  sem_post(&wake);
  thread_.join();
}

void CancelOnInterrupt::SetSession(const std::string& id) {
  has_id_ = true;
  id_.set_value(id);
}

bool CancelOnInterrupt::interrupted() const { return signalled; }

void CancelOnInterrupt::CancelWhenInterrupted(Context& context) {
  TEMP_FAILURE_RETRY(sem_wait(&wake));
  if (!signalled) return;
  absl::SleepFor(kEchoWindow);
  HandleSignals(SIG_DFL);
  // Aside, since a stderr that nobody reads must not hold up the cancel.
  const std::jthread notice(
      [&context] { context.err.Note("cancelling; interrupt again to leave without the result"); });

  auto request = context.NewRequest<v1::CancelSessionRequest>();
  request.set_id(id_.get_future().get());
  if (request.id().empty()) return;
  const absl::Status status = context.client.Another().Call(request).status();
  // FAILED_PRECONDITION means that it has ended already.
  if (!status.ok() && !absl::IsFailedPrecondition(status)) {
    context.err.Note(WithContext("cannot cancel", status).message());
  }
}

}  // namespace perch
