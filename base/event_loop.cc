#include "base/event_loop.h"

#include <sys/wait.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <map>
#include <thread>

#include "base/process_table.h"

namespace perch {
namespace {

namespace asio = boost::asio;

// Asio may already hold a completion when its wait is cancelled, so the task lives with the wait,
// and the completion only points to it.
struct Wait {
  Task task;
};

struct TimerWait : Wait {
  explicit TimerWait(asio::io_context& context) : timer(context) {}
  asio::steady_timer timer;
};

struct DescriptorWait : Wait {
  DescriptorWait(asio::io_context& context, int fd) : descriptor(context, fd) {}
  ~DescriptorWait() { descriptor.release(); }
  asio::posix::stream_descriptor descriptor;
};

auto Completion(std::weak_ptr<Wait> weak) {
  return [weak = std::move(weak)](const boost::system::error_code&) {
    Task task;
    if (const std::shared_ptr<Wait> wait = weak.lock()) std::swap(task, wait->task);
    if (task) task();
  };
}

struct Child {
  UniqueFd handle;
  Pending exit;
};

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  std::map<pid_t, Child> children;
  std::thread thread{[this] { context.run(); }};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}

EventLoop::~EventLoop() { Stop(); }

void EventLoop::Post(Task task) { asio::post(state_->context, std::move(task)); }

void EventLoop::Stop() {
  state_->context.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

Pending EventLoop::After(absl::Duration delay, Task task) {
  auto wait = std::make_shared<TimerWait>(state_->context);
  wait->task = std::move(task);
  wait->timer.expires_after(absl::ToChronoNanoseconds(delay));
  wait->timer.async_wait(Completion(wait));
  return wait;
}

Pending EventLoop::WhenReady(int fd, bool or_writable, Task task) {
  using Descriptor = asio::posix::stream_descriptor;
  auto wait = std::make_shared<DescriptorWait>(state_->context, fd);
  wait->task = std::move(task);
  wait->descriptor.async_wait(Descriptor::wait_read, Completion(wait));
  if (or_writable) wait->descriptor.async_wait(Descriptor::wait_write, Completion(wait));
  return wait;
}

void EventLoop::Reap(pid_t child) {
  if (waitpid(child, nullptr, WNOHANG) != 0) return;
  UniqueFd handle = OpenPidFd(child);
  if (!handle.valid()) return;
  Pending exit = WhenReady(handle.get(), /*or_writable=*/false, [this, child] {
    waitpid(child, nullptr, WNOHANG);
    state_->children.erase(child);
  });
  state_->children[child] = {std::move(handle), std::move(exit)};
}

struct WorkerPool::State {
  explicit State(size_t threads) : pool(threads) {}
  asio::thread_pool pool;
};

WorkerPool::WorkerPool(size_t threads) : state_(std::make_unique<State>(threads)) {}

WorkerPool::~WorkerPool() = default;

void WorkerPool::Post(Task task) { asio::post(state_->pool, std::move(task)); }

void WorkerPool::Stop() {
  state_->pool.stop();
  state_->pool.join();
}

}  // namespace perch
