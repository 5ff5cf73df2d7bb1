#pragma once

#include <vector>

#include "artifacts/projection/credentials.h"
#include "artifacts/projection/secrets/words.h"

namespace perch::secrets {

// A text that is being searched, and what was found in it so far.
class Scan {
 public:
  explicit Scan(absl::string_view text) : text_(text) {}

  absl::string_view text() const { return text_; }
  // A line feed stands for all that is outside the text, at either end.
  char At(size_t at) const { return at < text_.size() ? text_[at] : '\n'; }
  absl::string_view From(size_t at) const { return absl::ClippedSubstr(text_, at); }
  absl::string_view Between(size_t begin, size_t end) const {
    return text_.substr(begin, end - begin);
  }
  // At most `bytes` of what comes before `at`.
  absl::string_view Before(size_t at, size_t bytes) const {
    return Between(at - std::min(at, bytes), at);
  }

  // The end of a quote mark at `at`, with the backslashes that escape it, or `at`.
  size_t SkipQuote(size_t at) const {
    size_t mark = at;
    while (mark < at + 7 && At(mark) == '\\') ++mark;
    return IsQuote(At(mark)) ? mark + 1 : at;
  }

  // Where the string that `quote` opened ends, or its line does.
  size_t QuotedEnd(size_t at, absl::string_view quote) const {
    while (At(at) != '\n' && !absl::StartsWith(From(at), quote) && At(at) != quote.back()) {
      at += At(at) == '\\' && IsAmong(At(at + 1), "\\\"'") ? 2 : 1;
    }
    return at;
  }

  // Takes credentials in order, and returns `end`.
  size_t Add(size_t begin, size_t end) {
    if (!found_.empty() && begin <= found_.back().end) {
      found_.back().end = std::max(found_.back().end, end);
    } else {
      found_.push_back({begin, end});
    }
    return end;
  }

  std::vector<Credential> TakeFound() { return std::move(found_); }

 private:
  const absl::string_view text_;
  std::vector<Credential> found_;
};

}  // namespace perch::secrets
