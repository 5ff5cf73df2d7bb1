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

  RunningCalls(const Home& home, const Client& prototype, std::string tenant)
      : prototype_(prototype), tenant_(std::move(tenant)), caller_(home) {}
  // Ends the calls that only wait, which then reply with an error, and lets the others finish.
  ~RunningCalls();

  // `tool` must outlive this object. RESOURCE_EXHAUSTED: too many calls are under way.
  absl::Status Start(std::string id, const Tool& tool, ToolArguments arguments, Reply reply);
  // Does nothing if no such call is under way.
  void Cancel(const std::string& id);

 private:
  struct Call {
    Call(std::string id, bool waits, const Client& prototype)
        : id(std::move(id)), waits(waits), client(prototype.Another()) {}

    const std::string id;
    const bool waits;
    Client client;
    std::atomic<bool> cancelled = false;
    std::atomic<bool> done = false;
    // Last, so that it is joined before the rest is destroyed.
    std::jthread thread;
  };

  const Client& prototype_;
  const std::string tenant_;
  const CallingSession caller_;
  std::list<Call> calls_;
};

}  // namespace perch
