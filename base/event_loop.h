// Threads that run tasks. Boost.Asio stays behind this header.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "absl/time/time.h"

namespace perch {

using Task = std::function<void()>;

// A task that has not run yet. Destroying or overwriting this, on the loop's thread, cancels it.
using Pending = std::shared_ptr<void>;

// One thread that runs tasks in order, so what only they touch needs no lock.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Safe to call from any thread.
  void Post(Task task);
  // Lets the current task finish, and runs no more. Call it from another thread.
  void Stop();

  // The rest are for the loop's own tasks. Each runs `task` once.
  [[nodiscard]] Pending After(absl::Duration delay, Task task);
  // Runs `task` when `fd` is readable or closed, or, if `or_writable`, writable. One wait at a time
  // for each descriptor, which must outlive it.
  [[nodiscard]] Pending WhenReady(int fd, bool or_writable, Task task);
  // Collects a child of this process once it has exited.
  void Reap(pid_t child);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Threads for tasks that block. Safe to call from any thread.
class WorkerPool {
 public:
  explicit WorkerPool(size_t threads);
  ~WorkerPool();

  void Post(Task task);
  // Lets the running tasks finish, and runs no more.
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace perch
