#include "routing/gateway/witness.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"

namespace perch {
namespace {

constexpr uint64_t kMaxRewriteBytes = 256 << 20;
// Far more than one conversation has blocks.
constexpr size_t kMaxRemembered = 16384;

// A perch.v1.Rewrite.
std::string RewriteLine(uint64_t turn, const RequestDiff::Change& change) {
  std::string line = absl::StrCat(R"({"turn":")", turn, R"(","block":)", JsonQuote(change.name));
  if (change.before) absl::StrAppend(&line, R"(,"before":)", JsonQuote(change.before()));
  if (change.after) absl::StrAppend(&line, R"(,"after":)", JsonQuote(change.after()));
  return line += "}\n";
}

}  // namespace

bool Witness::RecentSet::Insert(uint64_t fingerprint) {
  if (current_.size() == kMaxRemembered) previous_ = std::exchange(current_, {});
  return current_.insert(fingerprint).second && !previous_.contains(fingerprint);
}

Witness::Witness(Books& books, const std::string& rewrites_file, std::string prefix_file)
    : books_(books),
      prefix_file_(std::move(prefix_file)),
      prefix_(ReadFile(prefix_file_, 64 << 20).value_or("")),
      rewrites_(
          OpenFile(rewrites_file, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND).value_or(UniqueFd())) {}

void Witness::NoteShielded(const ContentShield& shield) {
  const std::lock_guard lock(mutex_);
  uint64_t shielded = 0;
  for (const std::string& stand_in : shield.StandIns()) {
    shielded += shielded_.Insert(FingerprintOf(stand_in)) ? 1 : 0;
  }
  books_.Update([shielded](v1::Traffic& traffic) {
    traffic.set_shielded_strings(traffic.shielded_strings() + shielded);
    RaiseEffect(v1::PROXY_EFFECT_FORWARDED_NOTHING, traffic);
  });
}

void Witness::NoteChanges(uint64_t turn, const RequestDiff& diff) {
  const std::lock_guard lock(mutex_);
  uint64_t rewritten = 0;
  for (const RequestDiff::Change& change : diff.changes) {
    if (!rewritten_.Insert(change.fingerprint)) continue;
    ++rewritten;
    if (rewrite_bytes_ > kMaxRewriteBytes) continue;
    const std::string line = RewriteLine(turn, change);
    // On a full disk the session goes on, and the file still ends with a whole line.
    if (WriteAll(rewrites_.get(), line).ok()) {
      rewrite_bytes_ += line.size();
    } else if (ftruncate(rewrites_.get(), rewrite_bytes_) != 0) {
      rewrite_bytes_ = UINT64_MAX;
    }
  }
  books_.Update([&](v1::Traffic& traffic) {
    traffic.set_rewritten_blocks(traffic.rewritten_blocks() + rewritten);
    RaiseEffect(diff.is_material ? v1::PROXY_EFFECT_EXERCISED : v1::PROXY_EFFECT_PASSED_THROUGH,
                traffic);
  });
}

void Witness::NoteCached(uint64_t turn, RequestDiff diff) {
  const std::lock_guard lock(mutex_);
  if (!prefix_.Breaks(std::move(diff.turn)) && !diff.cache_markers_lost) return;
  books_.Update([turn](v1::Traffic& traffic) {
    if (!traffic.has_cache_break_turn()) traffic.set_cache_break_turn(turn);
  });
}

absl::Status Witness::Close() {
  const std::lock_guard lock(mutex_);
  WriteFile(prefix_file_, prefix_.Serialise()).IgnoreError();
  return rewrite_bytes_ == 0 ? absl::OkStatus() : SyncFile(rewrites_.get());
}

}  // namespace perch
