#include "artifacts/projection/engine/layout.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace perch {
namespace {

constexpr absl::string_view kMarkerStart = "[… ";
constexpr absl::string_view kMarkerEnd = "]\n";
constexpr absl::string_view kMoreFiles = "…";

// A gap as `perch cat` takes it, with both ends included.
struct Range {
  absl::string_view flag;
  uint64_t first = 0;
  uint64_t last = 0;
};

Range RangeBetween(const Cut& from, const Cut& to) {
  if (from.starts_line && to.starts_line) return {"--lines ", from.line + 1, to.line};
  return {"--bytes ", from.offset, to.offset - 1};
}

size_t Digits(uint64_t number) {
  size_t digits = 1;
  for (; number >= 10; number /= 10) ++digits;
  return digits;
}

// The line under a gap's marker that tells of the files in it, such as "[9 files: a.c, b.c, …]".
std::string FileList(const Material& material, const Cut& from, const Cut& to) {
  const size_t files = to.files - from.files;
  if (files == 0) return "";
  std::string list = absl::StrCat("[", files, material.has_uncounted_files ? "+" : "",
                                  files == 1 ? " file" : " files");
  const size_t names = to.names - from.names;
  // The list ends with the file that the text after it belongs to, or else with an ellipsis.
  const bool has_last = names > 0 && material.names[to.names - 1].number + 1 == to.files;
  std::vector<absl::string_view> items;
  for (size_t i = from.names; i < to.names; ++i) items.push_back(material.names[i].path);
  if (names > 0 && names < files) items.insert(items.end() - (has_last ? 1 : 0), kMoreFiles);
  absl::StrAppend(&list, items.empty() ? "" : ": ", absl::StrJoin(items, ", "), kMarkerEnd);
  return list;
}

// No less than the size of FileList.
size_t FileListSize(const Cut& from, const Cut& to) {
  constexpr absl::string_view kFrame = "[+ files]\n";
  const size_t files = to.files - from.files;
  if (files == 0) return 0;
  return kFrame.size() + Digits(files) + (to.name_bytes - from.name_bytes) +
         (to.names - from.names < files ? kMoreFiles.size() + FileIndex::kSeparatorBytes : 0);
}

}  // namespace

Layout::Layout(const Material& material, const std::string& fetch_command)
    : material_(&material), fetch_command_(&fetch_command) {
  gaps_[0] = material.cuts.size() - 1;
  size_ = fetch_command.size() + 1 + GapSize(0, gaps_[0]);
}

int64_t Layout::MarkerSize(size_t from, size_t to) const {
  if (from >= to) return 0;
  const Range range = RangeBetween(material_->cuts[from], material_->cuts[to]);
  const size_t line_break = material_->cuts[from].starts_line ? 0 : 1;
  return line_break + kMarkerStart.size() + range.flag.size() + Digits(range.first) + 1 +
         Digits(range.last) + kMarkerEnd.size();
}

int64_t Layout::GapSize(size_t from, size_t to) const {
  if (from >= to) return 0;
  return MarkerSize(from, to) + FileListSize(material_->cuts[from], material_->cuts[to]);
}

bool Layout::IsShown(size_t from, size_t to) const {
  const auto gap = FirstGapEndingAfter(from);
  return gap == gaps_.end() || gap->first >= to;
}

int64_t Layout::CostOfShowing(size_t from, size_t to) const {
  int64_t cost = 0;
  for (auto gap = FirstGapEndingAfter(from); gap != gaps_.end() && gap->first < to; ++gap) {
    const auto [begin, end] = *gap;
    cost +=
        material_->cuts[std::min(to, end)].text_at - material_->cuts[std::max(from, begin)].text_at;
    cost += GapSize(begin, from) + GapSize(to, end) - GapSize(begin, end);
  }
  return cost;
}

void Layout::Show(size_t from, size_t to) {
  size_ += CostOfShowing(from, to);
  for (auto gap = FirstGapEndingAfter(from); gap != gaps_.end() && gap->first < to;) {
    const auto [begin, end] = *gap;
    gap = gaps_.erase(gap);
    if (begin < from) gaps_.emplace_hint(gap, begin, from);
    if (to < end) gaps_.emplace_hint(gap, to, end);
  }
}

Excerpt Layout::Render() const {
  const std::vector<Cut>& cuts = material_->cuts;
  Excerpt excerpt;
  std::string& text = excerpt.text;
  const auto show = [&](size_t from, size_t to) {
    if (from == to) return;
    text.append(material_->text, cuts[from].text_at, cuts[to].text_at - cuts[from].text_at);
    excerpt.shown.push_back({cuts[from].offset, cuts[to].offset});
    for (; from < to; ++from) excerpt.masked |= cuts[from].is_masked;
  };
  size_t at = 0;
  for (const auto& [begin, end] : gaps_) {
    show(at, begin);
    if (!text.empty() && text.back() != '\n') text += '\n';
    absl::StrAppend(&text, kMarkerStart);
    if (at == 0) absl::StrAppend(&text, *fetch_command_, " ");
    const Range range = RangeBetween(cuts[begin], cuts[end]);
    absl::StrAppend(&text, range.flag, range.first, "-", range.last, kMarkerEnd,
                    FileList(*material_, cuts[begin], cuts[end]));
    at = end;
  }
  show(at, cuts.size() - 1);
  return excerpt;
}

std::map<size_t, size_t>::const_iterator Layout::FirstGapEndingAfter(size_t at) const {
  const auto next = gaps_.upper_bound(at);
  return next != gaps_.begin() && std::prev(next)->second > at ? std::prev(next) : next;
}

}  // namespace perch
