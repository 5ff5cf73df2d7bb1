#include "artifacts/projection/engine/material.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "artifacts/projection/engine/edits.h"
#include "artifacts/projection/engine/lines.h"

namespace perch {
namespace {

constexpr size_t kNotFound = absl::string_view::npos;
constexpr uint64_t kLeastReach = 128;
// Credentials are looked for this far before and after what is loaded.
constexpr uint64_t kMarginBytes = 32 << 10;
// Within a long line, they are looked for at least this far.
constexpr size_t kLineContextBytes = 1024;
constexpr uint64_t kReadAheadBytes = 1 << 20;
// Lines shorter than this are loaded as one, which bounds the number of cuts.
constexpr size_t kLeastStep = 12;
// How much of a long line is added at a time when there is budget to spare.
constexpr size_t kLongLineStep = 64;

uint64_t Minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

// What to load: the candidates and both ends of the text, widened until they can fill the budget.
std::vector<Span> Neighbourhoods(const Survey& survey, uint64_t size, size_t budget) {
  std::vector<Span> seeds = {{0, 0}, {size, size}};
  for (const Candidate& candidate : survey.candidates)
    seeds.push_back({candidate.begin, candidate.end});
  std::ranges::sort(seeds, {}, &Span::begin);
  for (uint64_t reach = kLeastReach;; reach *= 2) {
    std::vector<Span> spans;
    for (const Span& seed : seeds) {
      const Span wide = {Minus(seed.begin, reach), std::min(size, seed.end + reach)};
      if (spans.empty() || wide.begin > spans.back().end + kLeastReach) spans.push_back(wide);
      spans.back().end = std::max(spans.back().end, wide.end);
    }
    uint64_t total = 0;
    for (const Span& span : spans) total += span.end - span.begin;
    if (total >= std::min<uint64_t>(size, 3 * budget + kMarginBytes)) return spans;
  }
}

bool Holds(absl::string_view text, absl::string_view word) {
  return memmem(text.data(), text.size(), word.data(), word.size()) != nullptr;
}

// Where to start looking for the credentials that reach byte `at` of `raw`: before a private key
// that may be open, or else at the start of the line or well before the word.
size_t ContextBegin(absl::string_view raw, size_t at) {
  const size_t limit = Minus(at, kMarginBytes);
  const absl::string_view margin = raw.substr(limit, at - limit + 32);
  if (Holds(margin, "-----BEGIN") || Holds(margin, "PRIVATE KEY")) return limit;
  size_t begin = at;
  while (begin > limit && !absl::ascii_isspace(raw[begin - 1]) && raw[begin - 1] != '"') --begin;
  begin = std::max(limit, Minus(begin, kLineContextBytes));
  const size_t feed = raw.substr(begin, at - begin).rfind('\n');
  return feed == kNotFound ? begin : begin + feed + 1;
}

// Reaches the next line too, which tells the short last line of a private key from a word.
size_t ContextEnd(absl::string_view raw, size_t at) {
  const absl::string_view margin = raw.substr(at, 2 * kLineContextBytes);
  const size_t feed = margin.find('\n', 256);
  return at + (feed == kNotFound ? margin.size() : feed + 1);
}

// Adds the starts of the lines in `span` of `raw`, as they are shown, and steps through the long
// ones.
void AddSteps(absl::string_view raw, const std::vector<Edit>& edits, Span span, size_t fair_bytes,
              std::vector<size_t>& places) {
  size_t last = 0;
  size_t after_feed = 0;
  auto edit = edits.begin();
  for (size_t begin = 0; begin < span.end;) {
    if (after_feed <= begin) after_feed = std::min(raw.find('\n', begin), raw.size() - 1) + 1;
    while (edit != edits.end() && (edit->end <= begin || edit->kind != Edit::Kind::kBreakLine)) {
      ++edit;
    }
    const bool is_broken = edit != edits.end() && edit->end < after_feed;
    const size_t end = is_broken ? edit->end : after_feed;
    // The first and last lines may go on beyond `raw`.
    const bool may_go_on = begin == 0 || end == raw.size();
    if (end - begin > (may_go_on ? std::min(fair_bytes, kLineContextBytes) : fair_bytes)) {
      const Line line = {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
      size_t at = std::max<size_t>(begin, span.begin);
      while (at + 2 * kLongLineStep < std::min<size_t>(end, span.end)) {
        places.push_back(at = PieceAround(raw, line, at, 0, kLongLineStep).end);
      }
    }
    const bool is_line_start =
        (is_broken || raw[end - 1] == '\n') && end >= span.begin && end <= span.end;
    if (is_line_start && end - last >= kLeastStep) places.push_back(last = end);
    begin = end;
  }
}

// Moves each place that is inside an edit to both of its ends, and sorts them.
void AvoidEdits(const std::vector<Edit>& edits, std::vector<size_t>& places) {
  for (size_t i = 0, count = places.size(); i < count; ++i) {
    const auto edit = std::ranges::upper_bound(edits, places[i], {}, &Edit::end);
    if (edit == edits.end() || edit->begin >= places[i]) continue;
    places[i] = edit->begin;
    places.push_back(edit->end);
  }
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
}

bool IsProgress(absl::string_view piece) {
  return (piece.back() == '\r' || piece.back() == '\b') && Holds(piece, "%");
}

void CountFiles(const FileIndex& files, Material& material) {
  material.names = files.ChooseNames();
  material.has_uncounted_files = files.is_partial();
  uint32_t names = 0;
  uint32_t bytes = 0;
  for (Cut& cut : material.cuts) {
    for (; names < material.names.size() && material.names[names].offset < cut.offset; ++names) {
      bytes += material.names[names].path.size() + FileIndex::kSeparatorBytes;
    }
    cut.files = files.CountBefore(cut.offset);
    cut.names = names;
    cut.name_bytes = bytes;
  }
}

class Loader {
 public:
  Loader(Content& text, const Survey& survey, size_t budget)
      : text_(text), survey_(survey), fair_bytes_(FairLineBytes(budget)) {
    bounds_ = {0, text.size()};
    for (const Candidate& candidate : survey.candidates) {
      bounds_.insert(bounds_.end(), {candidate.begin, candidate.end});
    }
    std::ranges::sort(bounds_);
  }

  // Spans come in order.
  absl::Status Load(Span span, Material& material) {
    PERCH_RETURN_IF_ERROR(Buffer(span));
    const size_t begin = ContextBegin(buffer_, span.begin - buffer_offset_);
    const size_t end = ContextEnd(buffer_, span.end - buffer_offset_);
    const absl::string_view raw = absl::string_view(buffer_).substr(begin, end - begin);
    const uint64_t offset = buffer_offset_ + begin;
    const std::vector<Edit> edits = FindEdits(raw);

    std::vector<size_t> places;
    for (auto bound = std::ranges::lower_bound(bounds_, span.begin);
         bound != bounds_.end() && *bound <= span.end; ++bound) {
      places.push_back(*bound - offset);
    }
    AddSteps(raw, edits, {span.begin - offset, span.end - offset}, fair_bytes_, places);
    AvoidEdits(edits, places);

    std::vector<Cut>& cuts = material.cuts;
    size_t previous = kNotFound;
    for (const size_t place : places) {
      // An edit may reach back into the span before.
      if (!cuts.empty() && offset + place <= cuts.back().offset) continue;
      if (offset + place != text_.size() && (place == raw.size() || (raw[place] & 0xc0) == 0x80))
        continue;
      if (previous != kNotFound) {
        cuts.back().is_loaded = true;
        cuts.back().is_masked = AppendEdited(raw, edits, previous, place, material.text);
        cuts.back().is_progress = IsProgress(raw.substr(previous, place - previous));
      }
      cuts.push_back(CutAt(offset + place));
      cuts.back().text_at = material.text.size();
      previous = place;
    }
    return absl::OkStatus();
  }

 private:
  // Buffers `span` and its margins, starting at a milestone.
  absl::Status Buffer(Span span) {
    const uint64_t end = std::min(text_.size(), span.end + kMarginBytes);
    if (end <= buffer_offset_ + buffer_.size()) return absl::OkStatus();
    counted_ = buffer_offset_ =
        Minus(span.begin, kMarginBytes + 1) / kMilestoneBytes * kMilestoneBytes;
    if (!JumpToMilestone(counted_)) {
      PERCH_ASSIGN_OR_RETURN(lines_, text_.LineFeedsBefore(counted_));
    }
    const uint64_t ahead = std::min(text_.size(), buffer_offset_ + kReadAheadBytes);
    PERCH_ASSIGN_OR_RETURN(buffer_, ReadSpan(text_, {buffer_offset_, std::max(end, ahead)}));
    return absl::OkStatus();
  }

  // Counts on from the last milestone up to `offset`, if its count is known.
  bool JumpToMilestone(uint64_t offset) {
    const std::optional<uint64_t>& lines = survey_.milestones[offset / kMilestoneBytes];
    if (!lines.has_value()) return false;
    counted_ = offset - offset % kMilestoneBytes;
    lines_ = *lines;
    return true;
  }

  // Offsets come in order.
  Cut CutAt(uint64_t offset) {
    if (offset == text_.size())
      return {.offset = offset, .line = survey_.lines, .starts_line = true};
    if (offset / kMilestoneBytes > counted_ / kMilestoneBytes) JumpToMilestone(offset);
    const auto at = buffer_.begin() + (offset - buffer_offset_);
    lines_ += std::count(at - (offset - counted_), at, '\n');
    counted_ = offset;
    return {.offset = offset, .line = lines_, .starts_line = offset == 0 || at[-1] == '\n'};
  }

  Content& text_;
  const Survey& survey_;
  const size_t fair_bytes_;
  // Where the candidates and the text begin and end.
  std::vector<uint64_t> bounds_;
  std::string buffer_;
  uint64_t buffer_offset_ = 0;
  // There are `lines_` line feeds before offset `counted_`.
  uint64_t counted_ = 0;
  uint64_t lines_ = 0;
};

}  // namespace

absl::StatusOr<Material> LoadMaterial(Content& text, const Survey& survey, size_t budget) {
  Material material;
  Loader loader(text, survey, budget);
  for (const Span& span : Neighbourhoods(survey, text.size(), budget)) {
    PERCH_RETURN_IF_ERROR(loader.Load(span, material));
  }
  CountFiles(survey.files, material);
  const std::vector<Cut>& cuts = material.cuts;
  for (const Candidate& candidate : survey.candidates) {
    // A gap's list names a file in fewer bytes than its own line does.
    if (std::ranges::binary_search(material.names, candidate.end - 1, {}, &FileIndex::Name::offset))
      continue;
    const auto from = std::ranges::upper_bound(cuts, candidate.begin, {}, &Cut::offset) - 1;
    const auto to = std::ranges::lower_bound(cuts, candidate.end, {}, &Cut::offset);
    if (from >= to || to->text_at - from->text_at > budget) continue;
    if (!std::all_of(from, to, [](const Cut& cut) { return cut.is_loaded; })) continue;
    material.choices.push_back({static_cast<size_t>(from - cuts.begin()),
                                static_cast<size_t>(to - cuts.begin()), candidate.value});
  }
  std::ranges::stable_sort(material.choices, {}, &Choice::to);
  return material;
}

}  // namespace perch
