#include "routing/gateway/prefix_watch.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace perch {
namespace {

constexpr size_t kMaxConversations = 16;

size_t CommonLength(const std::vector<uint64_t>& a, const std::vector<uint64_t>& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::vector<uint64_t> ParseList(absl::string_view text) {
  std::vector<uint64_t> list;
  for (const absl::string_view item : absl::StrSplit(text, ' ')) {
    if (uint64_t value = 0; absl::SimpleAtoi(item, &value)) list.push_back(value);
  }
  return list;
}

}  // namespace

PrefixWatch::PrefixWatch(const std::string& saved) {
  for (const absl::string_view line : absl::StrSplit(saved, '\n')) {
    const std::vector<absl::string_view> lists = absl::StrSplit(line, ';');
    // The third, empty, shows that the line is whole.
    if (lists.size() == 3) turns_.push_back({ParseList(lists[0]), ParseList(lists[1])});
  }
}

std::string PrefixWatch::Serialise() const {
  std::string text;
  for (const Turn& turn : turns_) {
    absl::StrAppend(&text, absl::StrJoin(turn.sent, " "), ";", absl::StrJoin(turn.forwarded, " "),
                    ";\n");
  }
  return text;
}

bool PrefixWatch::Breaks(Turn turn) {
  const auto shared = [&turn](const Turn& earlier) {
    return CommonLength(earlier.sent, turn.sent);
  };
  bool breaks = false;
  if (const auto nearest = std::ranges::max_element(turns_, {}, shared); nearest != turns_.end()) {
    const size_t sent = shared(*nearest);
    const size_t forwarded = CommonLength(nearest->forwarded, turn.forwarded);
    if (sent == nearest->sent.size()) {
      // The same request again is a retry, which adds nothing for a cache to build on.
      breaks = sent < turn.sent.size() && forwarded < nearest->forwarded.size();
      turns_.erase(nearest);
    } else {
      // The agent branched off. Positions correspond only if the proxy added and removed nothing.
      breaks = nearest->sent.size() == nearest->forwarded.size() &&
               turn.sent.size() == turn.forwarded.size() && forwarded < sent;
    }
  }
  turns_.push_front(std::move(turn));
  if (turns_.size() > kMaxConversations) turns_.pop_back();
  return breaks;
}

}  // namespace perch
