#include "routing/gateway/reply_check.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace perch {
namespace {

std::string TextOf(const ModelReply& reply) {
  std::string text;
  for (const ReplyPart& part : reply.parts) {
    if (!part.is_call) text += part.content;
  }
  return text;
}

bool IsContradictory(const ModelReply& reply) {
  return std::ranges::any_of(reply.parts, &ReplyPart::contradicted);
}

bool SameCall(const ReplyPart& a, const ReplyPart& b) {
  return a.tool == b.tool && a.call_id == b.call_id && SameArguments(a.content, b.content);
}

bool IsRetrieval(const ReplyPart& call) {
  return call.tool == "headroom_retrieve" || call.tool == "caveman_retrieve";
}

// What makes an agent act otherwise on the same content.
std::optional<std::string> FindEndingChange(const ModelReply& delivered,
                                            const ModelReply& upstream) {
  if (delivered.lacks_items && !upstream.lacks_items) return "dropped the events that close items";
  const bool same_stop = delivered.stop_reason == upstream.stop_reason ||
                         upstream.stop_reason.empty() ||
                         std::ranges::any_of(upstream.parts, IsRetrieval);
  if (!same_stop) return "changed why the reply stopped";
  return std::nullopt;
}

std::optional<std::string> FindCallChange(const ModelReply& delivered, const ModelReply& upstream) {
  auto next = delivered.parts.begin();
  const auto skip_texts = [&] {
    next = std::find_if(next, delivered.parts.end(), std::mem_fn(&ReplyPart::is_call));
    return next != delivered.parts.end();
  };
  for (const ReplyPart& call : upstream.parts) {
    if (!call.is_call) continue;
    const bool has_next = skip_texts();
    if (has_next && SameCall(*next, call)) {
      ++next;
    } else if (!IsRetrieval(call)) {
      return absl::StrCat(has_next ? "changed" : "dropped", " a call of ", OneLine(call.tool, 80));
    }
  }
  if (skip_texts()) return absl::StrCat("added a call of ", OneLine(next->tool, 80));
  return std::nullopt;
}

}  // namespace

bool ReplyFollower::Follows(const ModelReply& delivered, const ModelReply* upstream) {
  if (delivered.parts.empty() && !delivered.ended) return !diverged_;
  if (std::exchange(upstream_, upstream) != upstream) checked_.clear();
  diverged_ |= upstream == nullptr || delivered.parts.size() > upstream->parts.size();
  checked_.resize(delivered.parts.size());
  for (size_t index = 0; !diverged_ && index < delivered.parts.size(); ++index) {
    diverged_ = !PartFollows(delivered.parts[index], upstream->parts[index], checked_[index]);
  }
  // An early end would pass for a whole reply.
  if (!diverged_ && delivered.ended && !delivered.is_error) {
    diverged_ = !upstream->ended || upstream->is_error || FindEndingChange(delivered, *upstream) ||
                !std::ranges::equal(
                    delivered.parts, upstream->parts, {},
                    [](const ReplyPart& part) { return part.content.size(); },
                    [](const ReplyPart& part) { return part.content.size(); });
  }
  return !diverged_;
}

bool ReplyFollower::PartFollows(const ReplyPart& part, const ReplyPart& original,
                                Checked& checked) {
  if (part.is_call != original.is_call || (part.contradicted && !original.contradicted) ||
      !original.tool.starts_with(part.tool) || !original.call_id.starts_with(part.call_id)) {
    return false;
  }
  const size_t size = part.content.size();
  const Checked before = std::exchange(checked, {size, part.closed});
  if (part.closed) {
    if (before.closed && before.bytes == size) return true;
    return original.closed && part.tool == original.tool && part.content == original.content;
  }
  return size <= original.content.size() &&
         part.content.compare(before.bytes, size, original.content, before.bytes,
                              size - before.bytes) == 0;
}

std::optional<std::string> FindReplyChange(const ModelReply& delivered,
                                           const std::vector<const ModelReply*>& upstream) {
  if (upstream.empty()) return "made up a reply that the provider did not give";
  const ModelReply& last = *upstream.back();
  const std::string text = TextOf(delivered);
  std::string all_rounds;
  for (const ModelReply* round : upstream) all_rounds += TextOf(*round);
  if (text != TextOf(last) && text != all_rounds) {
    return text.empty() ? "emptied the reply's text" : "changed the reply's text";
  }
  if (IsContradictory(delivered) && !IsContradictory(last)) {
    return "changed the reply in some of its events";
  }
  std::optional<std::string> change = FindCallChange(delivered, last);
  return change ? change : FindEndingChange(delivered, last);
}

std::string DescribeReply(const ModelReply& reply) {
  std::string text;
  for (const ReplyPart& part : reply.parts) {
    absl::StrAppend(&text,
                    part.is_call ? absl::StrCat("call ", part.call_id, " ", part.tool) : "text",
                    part.contradicted ? ", as it was last stated" : "", ":\n", part.content, "\n");
  }
  if (!reply.stop_reason.empty()) absl::StrAppend(&text, "stop reason: ", reply.stop_reason, "\n");
  return text;
}

}  // namespace perch
