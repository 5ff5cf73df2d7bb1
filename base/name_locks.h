#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>

namespace perch {

// A mutex for each name, which takes memory only while it is held.
class NameLocks {
 public:
  class Held {
   public:
    Held(NameLocks& locks, std::string name) : locks_(locks), name_(std::move(name)) {
      std::unique_lock lock(locks_.mutex_);
      locks_.freed_.wait(lock, [this] { return locks_.held_.insert(name_).second; });
    }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() {
      const std::lock_guard lock(locks_.mutex_);
      locks_.held_.erase(name_);
      locks_.freed_.notify_all();
    }

   private:
    NameLocks& locks_;
    const std::string name_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::set<std::string> held_;
};

}  // namespace perch
