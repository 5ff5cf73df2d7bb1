#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace perch {

// Notices a proxy that changes history which the agent left alone. It remembers the latest request
// of a few conversations, since an agent's subagents have their own. For one thread at a time.
class PrefixWatch {
 public:
  // A request's blocks, by their fingerprints.
  struct Turn {
    std::vector<uint64_t> sent;
    std::vector<uint64_t> forwarded;
  };

  // Takes what Serialise gave, or anything else for a fresh start.
  explicit PrefixWatch(const std::string& saved = "");
  std::string Serialise() const;

  // Whether `turn` goes on from an earlier one further as it was sent than as it was forwarded.
  bool Breaks(Turn turn);

 private:
  // The latest first.
  std::deque<Turn> turns_;
};

}  // namespace perch
