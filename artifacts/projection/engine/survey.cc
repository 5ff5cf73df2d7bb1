#include "artifacts/projection/engine/survey.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>

#include "artifacts/projection/engine/lines.h"
#include "artifacts/projection/engine/log_projector.h"
#include "artifacts/projection/engine/query.h"
#include "artifacts/projection/formats/formats.h"

namespace perch {
namespace {

constexpr float kMostValue = 1e6F;
constexpr uint64_t kBoundaryBytes = 16 << 10;

void CountLines(const Window& window, Survey& survey) {
  for (const Line& line : window.lines) {
    while (survey.milestones.size() * kMilestoneBytes < window.offset + line.end) {
      survey.milestones.emplace_back(survey.lines);
    }
    const bool has_feed = window.raw[line.end - 1] == '\n';
    survey.lines += has_feed || window.offset + line.end == window.text_size ? 1 : 0;
    survey.visible_bytes += line.text.size() + (has_feed ? 1 : 0);
  }
}

uint64_t Identity(absl::string_view text) {
  return std::hash<std::string_view>()({text.data(), text.size()}) | 1;
}

void Offer(const Window& window, const Pick& pick, size_t size, uint64_t identity, Pool& pool) {
  pool.Add({.begin = window.offset + pick.begin,
            .end = window.offset + pick.end,
            .value = std::min(pick.value, kMostValue),
            .size = static_cast<uint32_t>(size),
            .identity = identity});
}

void OfferPicks(const Window& window, const std::vector<Pick>& picks, Pool& pool) {
  for (Pick pick : picks) {
    if (pick.begin >= pick.end || pick.end > window.raw.size()) continue;
    const size_t size = pick.end - pick.begin;
    // Control codes and masks may yet make one fit that is over the budget.
    if (size > 2 * window.budget || !pool.Wants(pick.value, size)) continue;
    pick.begin = CharacterStart(window.raw, pick.begin);
    pick.end = CharacterStart(window.raw, pick.end);
    Offer(window, pick, size, 0, pool);
  }
}

// Offers a pick of several whole lines, from `line` on. Those of one length that end alike are
// repeats.
void OfferLines(const Window& window, const Pick& pick, const Line* line, Pool& pool) {
  const Line* last = line;
  size_t size = line->text.size() + 1;
  while (last->end < pick.end) size += (++last)->text.size() + 1;
  if (pick.end - pick.begin > 2 * window.budget + 512 || !pool.Wants(pick.value, size)) return;
  Offer(window, pick, size, Identity(last->body) + 2 * (last - line), pool);
}

// Offers the log projector's picks with the size and identity of what they show.
void OfferLogPicks(const Window& window, const std::vector<Pick>& picks, Pool& pool) {
  const size_t fair_bytes = FairLineBytes(window.budget);
  auto line = window.lines.begin();
  for (const Pick& pick : picks) {
    if (pick.begin >= pick.end) continue;
    while (line->end <= pick.begin) ++line;
    while (line->begin > pick.begin) --line;
    if (pick.end > line->end) {
      OfferLines(window, pick, &*line, pool);
      continue;
    }
    const absl::string_view raw = window.raw.substr(pick.begin, pick.end - pick.begin);
    const bool is_whole = line->text.size() <= fair_bytes;
    const size_t size = is_whole ? line->text.size() + 1 : raw.size();
    if (raw.size() > 2 * window.budget + 512 || !pool.Wants(pick.value, size)) continue;
    Offer(window, pick, size, Identity(is_whole ? line->body : raw), pool);
  }
}

// The first line that starts soon after `offset`, or else the first character.
absl::StatusOr<uint64_t> BoundaryAfter(Content& text, uint64_t offset) {
  PERCH_ASSIGN_OR_RETURN(const std::string bytes,
                         ReadSpan(text, {offset, offset + kBoundaryBytes}));
  size_t feed = bytes.find('\n');
  if (feed == std::string::npos) feed = bytes.find_first_of("\r\0", 0, 2);
  return offset + (feed != std::string::npos ? feed + 1 : CharacterStart(bytes, 3));
}

class Surveyor {
 public:
  Surveyor(Content& text, const ExcerptRequest& request)
      : text_(text),
        survey_{.files = FileIndex(request.budget - MinExcerptBytes(request.fetch_command))},
        pool_(request.budget),
        query_(request.query),
        window_{.text_size = text.size(), .failed = request.failed, .budget = request.budget} {}

  // Spans come in order.
  absl::Status Scan(Span span) {
    if (span.begin > 0) {
      survey_.files.MarkPartial();
      survey_.visible_bytes += span.begin - window_.offset;
      survey_.milestones.resize((span.begin - 1) / kMilestoneBytes + 1);
      PERCH_ASSIGN_OR_RETURN(survey_.lines, text_.LineFeedsBefore(span.begin));
    }
    for (window_.offset = span.begin; window_.offset < span.end;) {
      const uint64_t end = std::min(span.end, window_.offset + kWindowBytes + 1);
      PERCH_ASSIGN_OR_RETURN(const std::string buffer, ReadSpan(text_, {window_.offset, end}));
      absl::string_view rest = buffer;
      FillWindow(rest, storage_, window_);
      // Short lines make several windows of one read. What reaches its end may be cut short.
      do {
        ReadWindow();
        window_.offset += window_.raw.size();
        rest.remove_prefix(window_.raw.size());
        if (window_.lines.size() < kWindowLines) break;
        FillWindow(rest, storage_, window_);
      } while (window_.raw.size() < rest.size());
    }
    return absl::OkStatus();
  }

  Survey Finish() && {
    survey_.format = std::string(format_ != nullptr ? format_->format() : log_.format());
    survey_.candidates = std::move(pool_).Finish();
    return std::move(survey_);
  }

 private:
  void ReadWindow() {
    CountLines(window_, survey_);
    if (window_.is_first()) format_ = RecogniseFormat(window_, survey_.files);
    picks_.clear();
    if (format_ != nullptr) {
      format_->Choose(window_, picks_);
    } else {
      log_.Choose(window_, picks_);
      OfferLogPicks(window_, picks_, pool_);
      picks_.clear();
    }
    query_.Choose(window_, picks_);
    OfferPicks(window_, picks_, pool_);
  }

  Content& text_;
  Survey survey_;
  Pool pool_;
  Query query_;
  // Null for a log.
  std::unique_ptr<Projector> format_;
  LogProjector log_;
  Window window_;
  std::string storage_;
  std::vector<Pick> picks_;
};

}  // namespace

absl::StatusOr<Survey> SurveyText(Content& text, const ExcerptRequest& request) {
  Surveyor surveyor(text, request);
  // The end says more than the start, and gets three quarters.
  const uint64_t quarter =
      std::max<uint64_t>(request.max_scanned_bytes / 4, request.budget + kBoundaryBytes);
  uint64_t rest = 0;
  if (text.size() / 4 > quarter + kBoundaryBytes / 4) {
    PERCH_ASSIGN_OR_RETURN(const uint64_t head_end, BoundaryAfter(text, quarter));
    PERCH_RETURN_IF_ERROR(surveyor.Scan({0, head_end}));
    PERCH_ASSIGN_OR_RETURN(rest, BoundaryAfter(text, text.size() - 3 * quarter));
  }
  PERCH_RETURN_IF_ERROR(surveyor.Scan({rest, text.size()}));
  return std::move(surveyor).Finish();
}

absl::StatusOr<std::string> ReadSpan(Content& text, Span span) {
  PERCH_ASSIGN_OR_RETURN(std::string bytes, text.Read(span.begin, span.end - span.begin));
  if (bytes.size() != span.end - span.begin) {
    return absl::DataLossError("the text ends before its stated size");
  }
  return bytes;
}

}  // namespace perch
