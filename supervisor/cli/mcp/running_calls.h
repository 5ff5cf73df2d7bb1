#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <string>
#include <thread>

#include "supervisor/cli/mcp/tools.h"

namespace perch {

// The tool calls that are under way, each on its own thread and connection. For one thread.
class RunningCalls {
 public:
  // Runs on the call's thread, unless the call was cancelled.
  using Reply = std::function<void(const absl::StatusOr<std::string>&)>;

  RunningCalls(const Home& home, std::string tenant)
      : home_(home), tenant_(std::move(tenant)), caller_(home) {}
  // Ends the calls that only wait, which then reply with an error, and lets the others finish.
  ~RunningCalls();

  // `tool` must outlive this object. RESOURCE_EXHAUSTED: too many calls are under way.
  absl::Status Start(std::string id, const Tool& tool, ToolArguments arguments, Reply reply);
  // Does nothing if no such call is under way.
  void Cancel(const std::string& id);

 private:
  struct Call {
    Call(std::string id, bool waits, const Home& home)
        : id(std::move(id)), waits(waits), client(home) {}

    const std::string id;
    const bool waits;
    Client client;
    std::atomic<bool> cancelled = false;
    std::atomic<bool> done = false;
    // Last, so that it is joined before the rest is destroyed.
    std::jthread thread;
  };

  const Home& home_;
  const std::string tenant_;
  const CallingSession caller_;
  std::list<Call> calls_;
};

}  // namespace perch
