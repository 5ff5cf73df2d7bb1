#include "routing/gateway/request_diff.h"

#include <algorithm>
#include <deque>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace perch {
namespace {

// The positions in `list` whose values `other` does not have, or has less often.
std::vector<size_t> Unmatched(const std::vector<uint64_t>& list,
                              const std::vector<uint64_t>& other) {
  absl::flat_hash_map<uint64_t, int> spare;
  for (const uint64_t value : other) ++spare[value];
  std::vector<size_t> positions;
  for (size_t index = 0; index < list.size(); ++index) {
    const int left = --spare[list[index]];
    if (left < 0) positions.push_back(index);
  }
  return positions;
}

bool HasCacheMarker(const ModelRequest& request) {
  for (const JsonSpan value : request.document().root().all()) {
    if (value.key() == "cache_control") return true;
  }
  return false;
}

std::function<std::string()> Reader(const RequestBlock* block) {
  if (block == nullptr) return nullptr;
  return [block] { return block->Readable(); };
}

std::function<std::string()> Reader(JsonSpan value) {
  if (!value) return nullptr;
  return [value] { return std::string(value.raw()); };
}

}  // namespace

RequestDiff::RequestDiff(const ModelRequest& sent, const ModelRequest& forwarded)
    : cache_markers_lost(HasCacheMarker(sent) && !HasCacheMarker(forwarded)) {
  Fingerprint(sent, forwarded);
  CompareBlocks(sent, forwarded);
  CompareSettings(sent, forwarded);
}

void RequestDiff::Fingerprint(const ModelRequest& sent, const ModelRequest& forwarded) {
  for (const RequestBlock& block : sent.blocks()) turn.sent.push_back(block.Fingerprint());
  for (const RequestBlock& block : forwarded.blocks()) {
    // Most blocks come back byte for byte, and comparing is quicker than decoding.
    const size_t index = turn.forwarded.size();
    const bool same = index < turn.sent.size() && sent.blocks()[index].kind == block.kind &&
                      sent.blocks()[index].whole.raw() == block.whole.raw();
    turn.forwarded.push_back(same ? turn.sent[index] : block.Fingerprint());
  }
}

void RequestDiff::CompareBlocks(const ModelRequest& sent, const ModelRequest& forwarded) {
  const auto add = [&](std::optional<size_t> before, std::optional<size_t> after) {
    const RequestBlock* old_block = before ? &sent.blocks()[*before] : nullptr;
    const RequestBlock* new_block = after ? &forwarded.blocks()[*after] : nullptr;
    const RequestBlock& block = before ? *old_block : *new_block;
    is_material |= block.kind != RequestBlock::Kind::kTools;
    changes.push_back(
        {MixFingerprint(before ? turn.sent[*before] : 0, after ? turn.forwarded[*after] : 0),
         block.Describe(), Reader(old_block), Reader(new_block)});
  };
  // A block that went and one that came are the same if they are of one kind and one call.
  std::map<std::pair<RequestBlock::Kind, absl::string_view>, std::deque<size_t>> came;
  for (const size_t index : Unmatched(turn.forwarded, turn.sent)) {
    came[{forwarded.blocks()[index].kind, forwarded.blocks()[index].call_id}].push_back(index);
  }
  for (const size_t index : Unmatched(turn.sent, turn.forwarded)) {
    std::deque<size_t>& candidates =
        came[{sent.blocks()[index].kind, sent.blocks()[index].call_id}];
    add(index, candidates.empty() ? std::nullopt : std::optional(candidates.front()));
    if (!candidates.empty()) candidates.pop_front();
  }
  for (const auto& [identity, left] : came) {
    for (const size_t index : left) add(std::nullopt, index);
  }
}

void RequestDiff::CompareSettings(const ModelRequest& sent, const ModelRequest& forwarded) {
  std::map<absl::string_view, std::pair<JsonSpan, JsonSpan>> fields;
  for (const JsonSpan field : sent.Settings()) fields[field.key()].first = field;
  for (const JsonSpan field : forwarded.Settings()) fields[field.key()].second = field;
  for (const auto& [name, values] : fields) {
    const uint64_t before = values.first ? values.first.Fingerprint() : 0;
    const uint64_t after = values.second ? values.second.Fingerprint() : 0;
    if (before == after) continue;
    is_material |= name == "model";
    changes.push_back({MixFingerprint(MixFingerprint(FingerprintOf(name), before), after),
                       absl::StrCat("setting ", OneLine(name, 80)), Reader(values.first),
                       Reader(values.second)});
  }
}

}  // namespace perch
