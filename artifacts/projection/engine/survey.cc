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

void CountLines(const Window& window, Survey& survey) {
  for (const Line& line : window.lines) {
    while (survey.milestones.size() * kMilestoneBytes < window.offset + line.end) {
      survey.milestones.push_back(survey.lines);
    }
    const bool has_feed = window.raw[line.end - 1] == '\n';
    survey.lines += has_feed || window.is_last() ? 1 : 0;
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

// Offers the log projector's picks with the size and identity of what they show.
void OfferLogPicks(const Window& window, const std::vector<Pick>& picks, Pool& pool) {
  const size_t fair_bytes = FairLineBytes(window.budget);
  auto line = window.lines.begin();
  for (const Pick& pick : picks) {
    if (pick.begin >= pick.end) continue;
    while (line->end <= pick.begin) ++line;
    const absl::string_view raw = window.raw.substr(pick.begin, pick.end - pick.begin);
    const bool is_whole = line->text.size() <= fair_bytes;
    const size_t size = is_whole ? line->text.size() + 1 : raw.size();
    if (raw.size() > 2 * window.budget + 512 || !pool.Wants(pick.value, size)) continue;
    Offer(window, pick, size, Identity(is_whole ? line->body : raw), pool);
  }
}

// Counts the lines from `from` to about `to` without looking at them, and returns where to go on.
absl::StatusOr<uint64_t> Skip(Content& text, uint64_t from, uint64_t to, size_t budget,
                              Survey& survey) {
  PERCH_ASSIGN_OR_RETURN(const std::string ahead, text.Read(to, kMilestoneBytes));
  const size_t line_feed = ahead.find('\n');
  to += line_feed == std::string::npos ? CharacterStart(ahead, ahead.size() / 2) : line_feed + 1;
  // Only the neighbours of what was looked at can be shown, so only they need their line numbers.
  const uint64_t reach = 8 * budget + (1 << 20);
  for (uint64_t at = survey.milestones.size() * kMilestoneBytes; at < to; at += kMilestoneBytes) {
    uint64_t lines = survey.milestones.back();
    if (at < from + reach || at + reach > to) {
      PERCH_ASSIGN_OR_RETURN(lines, text.LineFeedsBefore(at));
    }
    survey.milestones.push_back(lines);
  }
  PERCH_ASSIGN_OR_RETURN(survey.lines, text.LineFeedsBefore(to));
  survey.visible_bytes += to - from;
  return to;
}

}  // namespace

absl::StatusOr<Survey> SurveyText(Content& text, const ExcerptRequest& request) {
  Survey survey;
  Pool pool(request.budget);
  Query query(request.query);
  std::unique_ptr<Projector> format;
  LogProjector log;
  Window window{.text_size = text.size(), .failed = request.failed, .budget = request.budget};
  std::string buffer;
  std::string storage;
  std::vector<Pick> picks;
  absl::string_view rest;
  for (; window.offset < window.text_size; window.offset += window.raw.size()) {
    const uint64_t head_bytes = request.max_scanned_bytes / 4;
    if (window.offset > head_bytes && window.text_size - window.offset > 4 * head_bytes) {
      PERCH_ASSIGN_OR_RETURN(
          window.offset,
          Skip(text, window.offset, window.text_size - 3 * head_bytes, request.budget, survey));
      window.lines.clear();
    }
    // After a window that ended early, the next may do so too within what is already read.
    bool filled = false;
    if (window.lines.size() == kWindowLines) {
      FillWindow(rest, storage, window);
      filled = window.raw.size() < rest.size() || window.is_last();
    }
    if (!filled) {
      const uint64_t end = std::min(window.text_size, window.offset + kWindowBytes + 1);
      PERCH_ASSIGN_OR_RETURN(buffer, ReadSpan(text, {window.offset, end}));
      rest = buffer;
      FillWindow(rest, storage, window);
    }
    rest.remove_prefix(window.raw.size());
    CountLines(window, survey);

    if (window.is_first()) format = RecogniseFormat(window);
    picks.clear();
    if (format != nullptr) {
      format->Choose(window, picks);
    } else {
      log.Choose(window, picks);
      OfferLogPicks(window, picks, pool);
      picks.clear();
    }
    query.Choose(window, picks);
    OfferPicks(window, picks, pool);
  }
  survey.format = std::string(format != nullptr ? format->format() : log.format());
  survey.candidates = std::move(pool).Finish();
  return survey;
}

absl::StatusOr<std::string> ReadSpan(Content& text, Span span) {
  PERCH_ASSIGN_OR_RETURN(std::string bytes, text.Read(span.begin, span.end - span.begin));
  if (bytes.size() != span.end - span.begin) {
    return absl::DataLossError("the text ends before its stated size");
  }
  return bytes;
}

}  // namespace perch
