#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/time/time.h"

namespace perch {

// A thread that runs one blocking task again and again. Declare it after all that the task uses.
class Repeater {
 public:
  // Returns how long to rest before the next run, at most a day.
  using Step = std::function<absl::Duration()>;

  ~Repeater() { Stop(); }

  void Start(Step step) {
    thread_ = std::thread([this, step = std::move(step)] {
      for (absl::Duration rest; Rest(rest);) rest = step();
    });
  }

  // Ends the current or the next rest. Safe to call from any thread.
  void Wake() {
    const std::lock_guard lock(mutex_);
    is_woken_ = true;
    changed_.notify_one();
  }

  // For a long task to ask.
  bool is_stopping() const {
    const std::lock_guard lock(mutex_);
    return is_stopping_;
  }

  // Lets the current run finish, and begins no more.
  void Stop() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
      changed_.notify_one();
    }
    if (thread_.joinable()) thread_.join();
  }

 private:
  bool Rest(absl::Duration time) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, absl::ToChronoMicroseconds(std::min(time, absl::Hours(24))),
                      [this] { return is_woken_ || is_stopping_; });
    is_woken_ = false;
    return !is_stopping_;
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool is_woken_ = false;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace perch
