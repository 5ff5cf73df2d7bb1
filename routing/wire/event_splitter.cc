#include "routing/wire/event_splitter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace perch {

void EventSplitter::Feed(absl::string_view bytes, const Sink& sink) {
  while (!bytes.empty()) {
    const size_t length =
        std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; }) - bytes.begin();
    const bool ends_line = length < bytes.size();
    // The second half of a CRLF belongs to the line before.
    const bool is_second_half = after_return_ && bytes[0] == '\n';
    after_return_ = ends_line && bytes[length] == '\r';
    if (!is_second_half || pending_bytes_ > 0) pending_bytes_ += length + (ends_line ? 1 : 0);
    line_.append(bytes.data(), length);
    bytes.remove_prefix(length + (ends_line ? 1 : 0));
    if (ends_line && !is_second_half) ReadLine(std::exchange(line_, ""), sink);
  }
}

void EventSplitter::Finish(const Sink& sink) {
  ReadLine(std::exchange(line_, ""), sink);
  ReadLine("", sink);
}

void EventSplitter::ReadLine(absl::string_view line, const Sink& sink) {
  line = StripBom(line);
  if (line.empty()) {
    pending_bytes_ = 0;
    last_id_ = id_;
    if (!data_.empty()) sink(std::exchange(data_, ""));
  } else if (absl::ConsumePrefix(&line, "data:")) {
    absl::StrAppend(&data_, absl::StripPrefix(line, " "), "\n");
  } else if (absl::ConsumePrefix(&line, "id:")) {
    id_ = std::string(absl::StripPrefix(line, " "));
  } else if (uint32_t ms = 0; absl::ConsumePrefix(&line, "retry:") && absl::SimpleAtoi(line, &ms)) {
    retry_ms_ = ms;
  }
}

}  // namespace perch
