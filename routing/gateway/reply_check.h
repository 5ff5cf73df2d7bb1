// Whether a proxy handed the agent what the provider answered.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "routing/wire/reply.h"

namespace perch {

// Follows a reply while it streams. It is strict, so that what passes can go to the agent at once.
// What does not pass may still be a mere re-framing, which only FindReplyChange can tell.
class ReplyFollower {
 public:
  // Whether all of `delivered` so far is the start of `upstream`. Once false, it stays so. Each
  // call looks only at what is new.
  bool Follows(const ModelReply& delivered, const ModelReply* upstream);

 private:
  struct Checked {
    size_t bytes = 0;
    bool closed = false;
  };

  bool PartFollows(const ReplyPart& part, const ReplyPart& original, Checked& checked);

  const ModelReply* upstream_ = nullptr;
  std::vector<Checked> checked_;
  bool diverged_ = false;
};

// What the proxy changed, in words, or nothing. `upstream` are the provider's replies for the
// request, of which the last counts. A proxy that ran retrieval rounds may pass on the earlier
// rounds' text as well, and may leave out calls of its own tool.
std::optional<std::string> FindReplyChange(const ModelReply& delivered,
                                           const std::vector<const ModelReply*>& upstream);

// Its texts and calls, for a person.
std::string DescribeReply(const ModelReply& reply);

}  // namespace perch
