#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace perch {

// Threads for tasks that mostly wait for a network. It starts one whenever none is idle, so a peer
// that hangs holds up no task for another. Safe to call from any thread.
class ElasticPool {
 public:
  explicit ElasticPool(size_t max_threads) : max_threads_(max_threads) {}
  ~ElasticPool() { Stop(); }

  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    if (is_stopping_) return;
    tasks_.push_back(std::move(task));
    if (tasks_.size() <= idle_ || threads_ == max_threads_) return posted_.notify_one();
    ++threads_;
    std::thread([this] { Work(); }).detach();
  }

  // Runs the tasks that it has, and takes no more.
  void Stop() {
    std::unique_lock lock(mutex_);
    is_stopping_ = true;
    posted_.notify_all();
    ended_.wait(lock, [this] { return threads_ == 0; });
  }

 private:
  static constexpr std::chrono::seconds kIdleLife{30};

  void Work() {
    std::unique_lock lock(mutex_);
    while (true) {
      ++idle_;
      posted_.wait_for(lock, kIdleLife, [this] { return is_stopping_ || !tasks_.empty(); });
      --idle_;
      if (tasks_.empty()) break;
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
    }
    --threads_;
    ended_.notify_all();
  }

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable ended_;
  std::deque<std::function<void()>> tasks_;
  size_t threads_ = 0;
  size_t idle_ = 0;
  bool is_stopping_ = false;
};

}  // namespace perch
