#include "executors/keeper/capture.h"

#include <algorithm>

namespace perch {
namespace {

// Output waits this long for more to share its sync.
constexpr Millis kSyncDelay(20);
// Syncs are this far apart, and further on a slow disk, so that they take at most a fifth of the
// time.
constexpr Millis kSyncInterval(100);
constexpr int kSyncIdleFactor = 4;

}  // namespace

Capture::Capture(std::vector<Spool> spools, uint64_t max_bytes, std::optional<Agent> agent)
    : spools_(std::move(spools)), max_bytes_(max_bytes == 0 ? UINT64_MAX : max_bytes) {
  if (agent) events_.emplace(*agent);
}

std::vector<int> Capture::inputs() const {
  std::vector<int> inputs;
  inputs.reserve(spools_.size());
  for (const Spool& spool : spools_) inputs.push_back(spool.input());
  return inputs;
}

Instant Capture::next_due(Instant now) const {
  return std::min(sync_at_,
                  std::ranges::any_of(spools_, &Spool::blocked) ? now + kFullDiskRetry : kNever);
}

bool Capture::Pump(Instant now) {
  bool alive = false;
  for (Spool& spool : spools_) {
    const bool printed = PumpOne(spool) > 0;
    alive |= spool.blocked() || (printed && (!events_ || &spool == &out()));
    if (spool.dirty() || spool.failed()) {
      sync_at_ = std::min(sync_at_, std::max(now + kSyncDelay, earliest_sync_));
    }
  }
  return alive;
}

bool Capture::Drain() {
  for (size_t index = 0; index < spools_.size(); ++index) {
    Spool& spool = spools_[index];
    if (left_to_drain_.size() == index) left_to_drain_.push_back(spool.backlog());
    int64_t& left = left_to_drain_[index];
    while (left > 0 || spool.blocked()) {
      const size_t count = PumpOne(spool);
      left -= count;
      if (spool.blocked()) return false;
      if (count == 0) break;
    }
  }
  if (events_) events_->Finish(TranscriptSink());
  return true;
}

absl::Status Capture::Sync() {
  const Instant start = Clock::now();
  for (Spool& spool : spools_) PERCH_RETURN_IF_ERROR(spool.Sync());
  const Instant end = Clock::now();
  sync_at_ = kNever;
  earliest_sync_ = end + std::max<Clock::duration>(kSyncInterval, kSyncIdleFactor * (end - start));
  return absl::OkStatus();
}

size_t Capture::PumpOne(Spool& spool) {
  const size_t count =
      spool.Pump(max_bytes_ - std::min(seen_, max_bytes_), [&](absl::string_view bytes) {
        if (events_ && &spool == &out()) events_->Feed(bytes, TranscriptSink());
      });
  seen_ += count;
  return count;
}

EventStream::Sink Capture::TranscriptSink() {
  return [this](const ParsedLine& line, uint64_t) { transcript_.Add(line); };
}

}  // namespace perch
