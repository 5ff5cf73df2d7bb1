#include "artifacts/store/grep.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr uint32_t kMaxContextLines = 100;
constexpr size_t kMaxShownBytes = 4 << 10;
constexpr size_t kMaxHeldBytes = 1 << 20;
constexpr size_t kOverlapBytes = 64 << 10;
constexpr size_t kMaxResponseBytes = 1 << 20;
constexpr std::chrono::milliseconds kStepTime(20);
// Reading the clock after every short line would slow the usual search.
constexpr size_t kUntimedBytes = 4 << 10;

}  // namespace

absl::StatusOr<std::unique_ptr<Grep>> Grep::Create(ArtifactReader reader,
                                                   const v1::GrepArtifactRequest& request) {
  if (std::max(request.before(), request.after()) > kMaxContextLines) {
    return absl::InvalidArgumentError(
        absl::StrCat("the context is limited to ", kMaxContextLines, " lines"));
  }
  const v1::LineRange& lines = request.lines();
  if (request.has_lines()) PERCH_RETURN_IF_ERROR(CheckLineRange(lines));
  PERCH_ASSIGN_OR_RETURN(LineMatcher matcher, LineMatcher::Create(request));
  std::unique_ptr<Grep> grep(new Grep(std::move(reader), std::move(matcher), request));
  if (request.has_lines()) {
    grep->number_ = lines.first();
    PERCH_ASSIGN_OR_RETURN(grep->offset_, grep->reader_.OffsetAfterLines(lines.first() - 1));
    grep->line_start_ = grep->held_start_ = grep->offset_;
  }
  if (lines.has_last()) {
    PERCH_ASSIGN_OR_RETURN(grep->end_, grep->reader_.OffsetAfterLines(lines.last()));
  }
  return grep;
}

absl::Status CheckLineRange(const v1::LineRange& range) {
  if (range.first() > 0 && (!range.has_last() || range.last() >= range.first()))
    return absl::OkStatus();
  return absl::InvalidArgumentError("lines count from 1, and a range must not run backwards");
}

Grep::Grep(ArtifactReader reader, LineMatcher matcher, const v1::GrepArtifactRequest& request)
    : reader_(std::move(reader)),
      request_(request),
      matcher_(std::move(matcher)),
      // One search of what is held cannot be interrupted.
      max_held_bytes_(matcher_.is_costly() ? 2 * kOverlapBytes : kMaxHeldBytes),
      end_(reader_.size()) {}

absl::StatusOr<v1::GrepArtifactResponse> Grep::Next() {
  v1::GrepArtifactResponse response;
  response_bytes_ = 0;
  PERCH_ASSIGN_OR_RETURN(absl::string_view rest, reader_.PieceAt(offset_));
  rest = rest.substr(0, end_ - offset_);
  const auto deadline = std::chrono::steady_clock::now() + kStepTime;
  for (uint64_t timed = offset_; !rest.empty() && !done_ && response_bytes_ < kMaxResponseBytes;) {
    const absl::string_view most = rest.substr(0, max_held_bytes_ / 2);
    const size_t line_feed = most.find('\n');
    const absl::string_view piece = most.substr(0, line_feed);
    const size_t taken = std::min(piece.size() + 1, most.size());
    rest.remove_prefix(taken);
    offset_ += taken;
    AddPiece(piece, line_feed != absl::string_view::npos || offset_ == end_, response);
    if (offset_ - timed < kUntimedBytes) continue;
    if (std::chrono::steady_clock::now() >= deadline) break;
    timed = offset_;
  }
  done_ |= offset_ == end_;
  return response;
}

bool Grep::WantsMore() const {
  return request_.max_matches() == 0 || matches_ < request_.max_matches();
}

void Grep::AddPiece(absl::string_view piece, bool ends_line, v1::GrepArtifactResponse& response) {
  if (ends_line && held_.empty()) {
    Search(piece, ends_line);
  } else {
    held_.append(piece.data(), piece.size());
    if (ends_line || held_.size() > max_held_bytes_) Search(held_, ends_line);
  }
  if (ends_line) return EndLine(response);
  if (held_.size() <= max_held_bytes_) return;
  held_start_ += held_.size() - kOverlapBytes;
  held_.erase(0, held_.size() - kOverlapBytes);
}

void Grep::Search(absl::string_view text, bool ends_line) {
  if (found_) return;
  const bool starts_line = held_start_ == line_start_;
  std::optional<size_t> at;
  if (WantsMore()) {
    at = matcher_.Find({ends_line ? absl::StripSuffix(text, "\r") : text, starts_line, ends_line},
                       /*locate=*/text.size() > kMaxShownBytes && !request_.invert());
  }
  found_ = at.has_value();
  if (at && !request_.invert()) {
    Clip(text, *at - std::min(*at, kMaxShownBytes / 4));
  } else if (starts_line && (request_.invert() || request_.before() > 0 || after_left_ > 0)) {
    Clip(text, 0);
  }
}

void Grep::Clip(absl::string_view text, size_t from) {
  const absl::string_view rest = Utf8Tail(text, text.size() - from);
  const absl::string_view shown = Utf8Head(rest, kMaxShownBytes);
  line_.set_text(shown.data(), shown.size());
  line_.set_offset(held_start_ + text.size() - rest.size());
  line_.set_truncated(shown.size() < text.size() || held_start_ != line_start_);
}

void Grep::EndLine(v1::GrepArtifactResponse& response) {
  const auto emit = [&](v1::GrepLine& line) {
    response_bytes_ += line.text().size() + 32;
    *response.add_lines() = std::move(line);
  };
  line_.set_number(number_++);
  line_.set_matched(WantsMore() && found_ != request_.invert());
  if (line_.matched()) {
    for (v1::GrepLine& earlier : before_) emit(earlier);
    before_.clear();
    emit(line_);
    ++matches_;
    after_left_ = request_.after();
  } else if (after_left_ > 0) {
    emit(line_);
    --after_left_;
  } else if (request_.before() > 0) {
    if (before_.size() == request_.before()) before_.pop_front();
    before_.push_back(std::move(line_));
  }
  done_ = !WantsMore() && after_left_ == 0;
  line_.Clear();
  found_ = false;
  held_.clear();
  line_start_ = held_start_ = offset_;
}

}  // namespace perch
