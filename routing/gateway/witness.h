#pragma once

#include <mutex>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "routing/gateway/books.h"
#include "routing/gateway/content_shield.h"
#include "routing/gateway/request_diff.h"

namespace perch {

// Compares what went into the proxy with what came out, and keeps the differences. It sees both
// with their stand-ins, so what it writes has no credential. Safe to call from any thread.
class Witness {
 public:
  // `prefix_file` carries the last request to the next turn of a chat.
  Witness(Books& books, const std::string& rewrites_file, std::string prefix_file);

  // For each request that the proxy is given.
  void NoteShielded(const ContentShield& shield);
  // For each request that it makes of one.
  void NoteChanges(uint64_t turn, const RequestDiff& diff);
  // For the one of those that the provider's cache now holds.
  void NoteCached(uint64_t turn, RequestDiff diff);
  // Makes the rewrites durable.
  absl::Status Close();

 private:
  // A set of fingerprints that forgets the ones which have not come up for longest.
  class RecentSet {
   public:
    bool Insert(uint64_t fingerprint);

   private:
    absl::flat_hash_set<uint64_t> current_;
    absl::flat_hash_set<uint64_t> previous_;
  };

  Books& books_;
  const std::string prefix_file_;
  std::mutex mutex_;
  PrefixWatch prefix_;
  RecentSet shielded_;
  RecentSet rewritten_;
  UniqueFd rewrites_;
  uint64_t rewrite_bytes_ = 0;
};

}  // namespace perch
