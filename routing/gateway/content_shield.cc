#include "routing/gateway/content_shield.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "routing/wire/occurrences.h"

namespace perch {
namespace {

using Kind = RequestBlock::Kind;

// Letters and digits, and a multiple of four of them, so that it passes for base64 too. It is far
// shorter than anything that a proxy compresses.
constexpr absl::string_view kPrefix = "perchexact";
constexpr size_t kStandInBytes = 40;
// Room for a reader that looks past the end of a body.
constexpr size_t kSlackBytes = 64;

struct Replacement {
  absl::string_view part;
  absl::string_view with;
};

// `replacements` are parts of `text`, in order.
std::string Replace(absl::string_view text, const std::vector<Replacement>& replacements) {
  size_t size = text.size();
  for (const auto& [part, with] : replacements) size += with.size() - part.size();
  std::string result;
  result.reserve(size + kSlackBytes);
  const char* rest = text.data();
  for (const auto& [part, with] : replacements) {
    result.append(rest, part.data()).append(with.data(), with.size());
    rest = part.end();
  }
  result.append(rest, text.end());
  return result;
}

size_t CountOf(Kind kind, const ModelRequest& request) {
  return std::ranges::count(request.blocks(), kind, &RequestBlock::kind);
}

}  // namespace

ContentShield::ContentShield(std::unique_ptr<const ModelRequest> original,
                             std::vector<JsonSpan> exact, const Lease& lease)
    : original_(std::move(original)) {
  const auto position = [](JsonSpan value) { return value.raw().data(); };
  std::ranges::sort(exact, std::less(), position);
  exact.erase(std::ranges::unique(exact, std::equal_to(), position).begin(), exact.end());
  std::vector<Replacement> replacements;
  for (const JsonSpan value : exact) {
    const std::string stand_in =
        absl::StrCat(kPrefix, lease.Derive(value.word(), kStandInBytes - kPrefix.size()));
    replacements.push_back({value.word(), originals_.emplace(stand_in, value.word()).first->first});
  }
  shielded_ =
      std::make_unique<ModelRequest>(original_->api(), Replace(original_->body(), replacements));
}

std::vector<std::string> ContentShield::StandIns() const {
  std::vector<std::string> stand_ins;
  stand_ins.reserve(originals_.size());
  for (const auto& [stand_in, original] : originals_) stand_ins.push_back(stand_in);
  return stand_ins;
}

bool ContentShield::Recognises(const ModelRequest& request) const {
  return CountStandIns(request).first > 0;
}

std::optional<Verdict> ContentShield::Check(const ModelRequest& returned) const {
  constexpr v1::ExitReason kAltered = v1::EXIT_REASON_VIOLATION_CONTENT_ALTERED;
  if (!returned.understood()) {
    return Verdict{kAltered, "the proxy sent on something that is not a request for a model"};
  }
  if (std::optional<Verdict> verdict = CheckResults(returned)) return verdict;
  const std::vector<Place> sent = PlacesIn(*shielded_);
  const std::vector<Place> found = PlacesIn(returned);
  const auto same = [](const Place& a, const Place& b) {
    return a.stand_in == b.stand_in && a.block->kind == b.block->kind &&
           a.block->call_id == b.block->call_id &&
           a.block->content.is_object() == b.block->content.is_object() &&
           a.block->whole["is_error"].is_true() == b.block->whole["is_error"].is_true();
  };
  const auto differing = std::ranges::mismatch(sent, found, same).in1;
  if (differing != sent.end()) {
    const auto count = [&differing](const std::vector<Place>& places) {
      return std::ranges::count(places, differing->stand_in, &Place::stand_in);
    };
    if (count(found) < count(sent)) return ExplainMissing(*differing, returned);
    return Verdict{kAltered, absl::StrCat("the proxy moved or relabelled exact content: ",
                                          differing->block->Describe())};
  }
  // One that was copied into another text would reach the model as it is.
  if (CountStandIns(returned) != CountStandIns(*shielded_)) {
    return Verdict{kAltered, "the proxy copied or changed a stand-in for exact content"};
  }
  return std::nullopt;
}

std::optional<Verdict> ContentShield::CheckResults(const ModelRequest& returned) const {
  absl::flat_hash_set<absl::string_view> unanswered;
  for (const RequestBlock& block : returned.blocks()) {
    if (block.kind == Kind::kToolCall) unanswered.insert(block.call_id);
    if (block.kind == Kind::kToolResult) unanswered.erase(block.call_id);
  }
  for (const RequestBlock& block : shielded_->blocks()) {
    if (block.kind == Kind::kToolResult && unanswered.contains(block.call_id) &&
        CountOf(Kind::kToolResult, returned) < CountOf(Kind::kToolResult, *shielded_)) {
      return Verdict{v1::EXIT_REASON_VIOLATION_CONTENT_LOST,
                     absl::StrCat("the proxy dropped the ", block.Describe())};
    }
  }
  return std::nullopt;
}

Verdict ContentShield::ExplainMissing(const Place& place, const ModelRequest& returned) const {
  const RequestBlock& sent = *place.block;
  const bool block_remains =
      sent.kind == Kind::kToolResult
          ? std::ranges::any_of(returned.blocks(),
                                [&sent](const RequestBlock& block) {
                                  return block.kind == sent.kind && block.call_id == sent.call_id;
                                })
          : CountOf(sent.kind, returned) >= CountOf(sent.kind, *shielded_);
  return {block_remains ? v1::EXIT_REASON_VIOLATION_CONTENT_ALTERED
                        : v1::EXIT_REASON_VIOLATION_CONTENT_LOST,
          absl::StrCat("the proxy ", block_remains ? "changed" : "dropped",
                       " exact content: ", sent.Describe())};
}

bool ContentShield::IsStandIn(JsonSpan value) const {
  return value.word().size() == kStandInBytes && originals_.contains(value.word());
}

std::vector<ContentShield::Place> ContentShield::PlacesIn(const ModelRequest& request) const {
  std::vector<Place> places;
  for (const RequestBlock& block : request.blocks()) {
    // A proxy may sort these, and they have a stand-in only if they quote a credential.
    if (block.kind == Kind::kTools) continue;
    for (const JsonSpan value : block.content.all()) {
      if (IsStandIn(value)) places.push_back({value.word(), &block});
    }
  }
  return places;
}

std::pair<size_t, size_t> ContentShield::CountStandIns(const ModelRequest& request) const {
  const absl::string_view body = request.body();
  std::pair<size_t, size_t> counts;
  ForEachOccurrence(body, kPrefix, [&](size_t at) {
    if (!originals_.contains(body.substr(at, kStandInBytes))) return;
    ++counts.first;
    if (IsStandIn(request.document().StringAt(at))) ++counts.second;
  });
  return counts;
}

std::string ContentShield::Restore(const ModelRequest& returned) const {
  std::vector<Replacement> replacements;
  for (const JsonSpan value : returned.document().root().all()) {
    if (!IsStandIn(value)) continue;
    replacements.push_back({value.word(), originals_.find(value.word())->second});
  }
  return Replace(returned.body(), replacements);
}

}  // namespace perch
