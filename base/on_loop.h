#pragma once

#include <future>

#include "base/event_loop.h"

namespace perch {

// Runs `work` on the loop, and waits for its result. The loop must not stop meanwhile.
template <typename Work>
auto OnLoop(EventLoop& loop, Work work) {
  const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  auto result = task->get_future();
  loop.Post([task] { (*task)(); });
  return result.get();
}

}  // namespace perch
