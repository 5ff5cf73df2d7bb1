#include "routing/gateway/exchange.h"

#include <algorithm>

#include "routing/gateway/request_diff.h"

namespace perch {

void Exchanges::Add(std::shared_ptr<Exchange> exchange) {
  const std::lock_guard lock(mutex_);
  open_.push_back(std::move(exchange));
}

void Exchanges::Remove(const Exchange* exchange) {
  const std::lock_guard lock(mutex_);
  open_.remove_if([exchange](const auto& open) { return open.get() == exchange; });
}

std::shared_ptr<Exchange> Exchanges::Match(const HttpHead& head,
                                           const ModelRequest& request) const {
  const std::lock_guard lock(mutex_);
  const auto traced = std::ranges::find_if(
      open_, [&head](const auto& exchange) { return exchange->head.HasTrace(head); });
  if (traced != open_.end()) return *traced;
  // A trace id of perch's that is not open belongs to a request that the agent has given up.
  if (HeadShield::IsOwnTrace(head)) return nullptr;

  // Of a proxy that drops the trace id, take the closest.
  std::shared_ptr<Exchange> closest;
  std::tuple<bool, size_t, size_t> least;
  for (const std::shared_ptr<Exchange>& exchange : open_) {
    const ContentShield& content = exchange->content;
    if (!exchange->head.HasStandIn(head) && !content.Recognises(request)) continue;
    const std::tuple distance(
        content.Check(request).has_value(), RequestDiff(content.shielded(), request).changes.size(),
        exchange->log.With([](const ReplyLog::Calls& calls) { return calls.all.size(); }));
    if (closest && least <= distance) continue;
    closest = exchange;
    least = distance;
  }
  return closest;
}

}  // namespace perch
