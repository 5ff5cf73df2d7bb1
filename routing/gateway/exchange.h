#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "routing/gateway/content_shield.h"
#include "routing/gateway/head_shield.h"
#include "routing/gateway/providers.h"
#include "routing/gateway/reply_log.h"

namespace perch {

// One of the agent's requests while the proxy has it. The inner and the outer side share it.
struct Exchange {
  const uint64_t turn;
  const std::string provider_name;
  Provider& provider;
  const HeadShield head;
  const ContentShield content;
  ReplyLog log;
  // The agent has its answer, or has given up.
  std::atomic<bool> is_over = false;
};

// The exchanges that are under way. Safe to call from any thread.
class Exchanges {
 public:
  void Add(std::shared_ptr<Exchange> exchange);
  void Remove(const Exchange* exchange);

  // The one that a request from the proxy was made from. Null if it has nothing of any, as a
  // request of the proxy's own has not, nor one that a stranger sent to the proxy's port.
  std::shared_ptr<Exchange> Match(const HttpHead& head, const ModelRequest& request) const;

 private:
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<Exchange>> open_;
};

}  // namespace perch
