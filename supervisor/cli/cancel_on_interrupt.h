#pragma once

#include <future>
#include <string>
#include <thread>

#include "supervisor/cli/context.h"

namespace perch {

// While this exists, SIGINT or SIGTERM cancels a session, as soon as its id is known. A second
// signal ends the process. There may be one of these in a process's life.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(Context& context);
  // Waits for a cancel that is under way.
  ~CancelOnInterrupt();

  // Call it at most once.
  void SetSession(const std::string& id);
  bool interrupted() const;

 private:
  void CancelWhenInterrupted(Context& context);

  std::promise<std::string> id_;
  bool has_id_ = false;
  std::thread thread_;
};

}  // namespace perch
