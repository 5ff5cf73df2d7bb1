#include "artifacts/store/grep.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr uint32_t kMaxContextLines = 100;
constexpr size_t kMaxPatternBytes = 8 << 10;
constexpr size_t kMaxShownBytes = 4 << 10;
constexpr size_t kMaxHeldBytes = 1 << 20;
constexpr size_t kOverlapBytes = 64 << 10;
constexpr size_t kMaxResponseBytes = 1 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<Grep>> Grep::Create(ArtifactReader reader,
                                                   const v1::GrepArtifactRequest& request) {
  if (std::max(request.before(), request.after()) > kMaxContextLines) {
    return absl::InvalidArgumentError(
        absl::StrCat("the context is limited to ", kMaxContextLines, " lines"));
  }
  if (request.pattern().size() > kMaxPatternBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the pattern is limited to ", kMaxPatternBytes, " bytes"));
  }
  std::unique_ptr<Grep> grep(new Grep(std::move(reader), request));
  if (grep->pattern_->ok()) return grep;
  return absl::InvalidArgumentError(
      absl::StrCat("the pattern is not valid RE2: ", OneLine(grep->pattern_->error(), 200)));
}

Grep::Grep(ArtifactReader reader, const v1::GrepArtifactRequest& request)
    : reader_(std::move(reader)), request_(request) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_literal(request.literal());
  options.set_case_sensitive(!request.ignore_case());
  pattern_ = std::make_unique<RE2>(request.pattern(), options);
}

Grep::~Grep() = default;

absl::StatusOr<v1::GrepArtifactResponse> Grep::Next() {
  v1::GrepArtifactResponse response;
  response_bytes_ = 0;
  PERCH_ASSIGN_OR_RETURN(absl::string_view rest, reader_.PieceAt(offset_));
  while (!rest.empty() && !done_ && response_bytes_ < kMaxResponseBytes) {
    const size_t line_feed = rest.find('\n');
    const absl::string_view piece = rest.substr(0, line_feed);
    const size_t taken = std::min(piece.size() + 1, rest.size());
    rest.remove_prefix(taken);
    offset_ += taken;
    AddPiece(piece, line_feed != absl::string_view::npos || offset_ == reader_.size(), response);
  }
  done_ |= offset_ == reader_.size();
  return response;
}

void Grep::AddPiece(absl::string_view piece, bool ends_line, v1::GrepArtifactResponse& response) {
  if (ends_line && held_.empty()) {
    Search(piece, ends_line);
  } else {
    held_.append(piece.data(), piece.size());
    if (ends_line || held_.size() > kMaxHeldBytes) Search(held_, ends_line);
  }
  if (ends_line) return EndLine(response);
  if (held_.size() <= kMaxHeldBytes) return;
  held_start_ += held_.size() - kOverlapBytes;
  held_.erase(0, held_.size() - kOverlapBytes);
}

void Grep::Search(absl::string_view text, bool ends_line) {
  if (line_.matched()) return;
  const bool starts_line = held_start_ == line_start_;
  const bool wanted = request_.max_matches() == 0 || matches_ < request_.max_matches();
  // A byte beyond each inner edge keeps ^ and $ from matching there.
  const absl::string_view body = ends_line ? absl::StripSuffix(text, "\r") : text;
  const auto match = [&](re2::StringPiece* found) {
    return pattern_->Match({body.data(), body.size()}, starts_line ? 0 : 1,
                           body.size() - (ends_line ? 0 : 1), RE2::UNANCHORED, found,
                           found == nullptr ? 0 : 1);
  };
  if (wanted && match(nullptr)) {
    line_.set_matched(true);
    // Finding where a match is costs more than finding that there is one.
    re2::StringPiece found(body.data(), 0);
    if (text.size() > kMaxShownBytes) match(&found);
    const size_t at = found.data() - body.data();
    Clip(text, at - std::min(at, kMaxShownBytes / 4));
  } else if (starts_line && (request_.before() > 0 || after_left_ > 0)) {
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
  done_ = request_.max_matches() != 0 && matches_ == request_.max_matches() && after_left_ == 0;
  line_.Clear();
  held_.clear();
  line_start_ = held_start_ = offset_;
}

}  // namespace perch
