#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "routing/gateway/prefix_watch.h"
#include "routing/wire/request.h"

namespace perch {

// What a proxy made of one request. Both requests must outlive it.
struct RequestDiff {
  // A block, or a top-level field, that was changed, added or removed.
  struct Change {
    // The same change in a later request has the same fingerprint.
    uint64_t fingerprint;
    std::string name;
    // Called only for a change that is new. Null for the side that does not have it.
    std::function<std::string()> before;
    std::function<std::string()> after;
  };

  RequestDiff(const ModelRequest& sent, const ModelRequest& forwarded);

  std::vector<Change> changes;
  // One of them is to the conversation or the model.
  bool is_material = false;
  // The agent marked something for the provider's cache, and no mark is left.
  bool cache_markers_lost = false;
  PrefixWatch::Turn turn;

 private:
  void Fingerprint(const ModelRequest& sent, const ModelRequest& forwarded);
  void CompareBlocks(const ModelRequest& sent, const ModelRequest& forwarded);
  void CompareSettings(const ModelRequest& sent, const ModelRequest& forwarded);
};

}  // namespace perch
