#pragma once

#include <optional>
#include <vector>

#include "base/status.h"
#include "executors/agents/event_stream.h"
#include "executors/agents/transcript.h"
#include "executors/keeper/clock.h"
#include "executors/keeper/spool.h"

namespace perch {

// One step's output: spooled, bounded, synced in batches and, for an agent, followed.
class Capture {
 public:
  // `spools` is stdout and stderr, or one that takes both. `max_bytes` bounds their sum, unless 0.
  Capture(std::vector<Spool> spools, uint64_t max_bytes, std::optional<Agent> agent);

  Spool& out() { return spools_.front(); }
  Spool& err() { return spools_.back(); }
  // Null for a plain command.
  const Transcript* transcript() const { return events_ ? &transcript_ : nullptr; }

  std::vector<int> inputs() const;
  // When Pump or Sync has work to do even if no input comes.
  Instant next_due(Instant now) const;

  // Reads each pipe once. Returns whether the step showed life: an agent on stdout, a command on
  // either stream, or anyone by being held up by a full disk.
  bool Pump(Instant now);
  // Bytes past the bound were dropped.
  bool overflowed() const { return seen_ > max_bytes_; }

  // Takes what is in the pipes and no more, so a writer outside the family cannot keep the step
  // alive. Returns false if it has to be called again, once the disk has room.
  bool Drain();

  bool sync_is_due(Instant now) const { return now >= sync_at_; }
  absl::Status Sync();

 private:
  size_t PumpOne(Spool& spool);
  EventStream::Sink TranscriptSink();

  std::vector<Spool> spools_;
  uint64_t max_bytes_;
  uint64_t seen_ = 0;
  std::optional<EventStream> events_;
  Transcript transcript_;
  Instant sync_at_ = kNever;
  Instant earliest_sync_;
  // For each spool, once draining has begun.
  std::vector<int64_t> left_to_drain_;
};

}  // namespace perch
