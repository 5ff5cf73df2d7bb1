#include "artifacts/projection/formats/records.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "artifacts/projection/formats/lines.h"

namespace perch::formats {
namespace {

constexpr size_t kBatchNodes = 1 << 16;
constexpr size_t kMaxDepth = 48;
constexpr size_t kMaxPaths = 4096;
// Shared by everything that came after the table of paths was full.
constexpr uint16_t kOverflowPath = 1;
// A field that occurs less often than this has no usual value.
constexpr size_t kMinRecords = 8;
constexpr size_t kSampledRecords = 100;
// What is less of an outlier than this is chance.
constexpr float kLeastOutlier = 0.02F;
constexpr size_t kShortBytes = 240;
constexpr size_t kNearBytes = 120;
constexpr size_t kLongValueBytes = 600;

bool IsNothing(absl::string_view text) {
  return IsAnyOf(text, {"", "null", "false", "0", "~", "None", "[]", "{}"});
}

}  // namespace

Key Key::Named(absl::string_view name) {
  const auto ends_with = [&](Words endings) {
    return !name.empty() && std::ranges::any_of(endings, [&](absl::string_view ending) {
      return (name.back() | 0x20) == ending.back() && absl::EndsWithIgnoreCase(name, ending);
    });
  };
  return {.hash = static_cast<uint32_t>(Fingerprint(name)) | 1,
          .identifies = ends_with({"id", "name", "key", "path", "file", "number", "test"}),
          .explains = ends_with({"error", "message", "msg", "reason", "result", "summary"})};
}

Records::Records() : nodes_{{.kind = Kind::kList, .carried = true}}, open_{0}, paths_(2) {}

void Records::Start(const Window& window, std::vector<Pick>& picks) {
  window_ = &window;
  picks_ = &picks;
}

Records::Node& Records::Append(Kind kind, const Key& key, size_t begin, size_t end) {
  // Batches end between records where they can, so that a finding has its identity at hand.
  if (nodes_.size() >= kBatchNodes &&
      (nodes_[open_.back()].members > 256 || nodes_.size() >= 2 * kBatchNodes)) {
    Flush();
  }
  Node& parent = nodes_[open_.back()];
  ++parent.members;
  if (kind == Kind::kObject) ++parent.object_members;
  Node& node = nodes_.emplace_back();
  node.begin = begin;
  node.end = node.head_end = end;
  node.parent = open_.back();
  node.key = key;
  node.kind = kind;
  return node;
}

void Records::Open(Kind kind, const Key& key, size_t begin, size_t head_end) {
  if (open_.size() > kMaxDepth) {
    ++too_deep_;
    return;
  }
  Append(kind, key, begin, head_end).type =
      kind == Kind::kList ? ValueType::kList : ValueType::kObject;
  open_.push_back(nodes_.size() - 1);
}

void Records::Close(size_t end) {
  if (too_deep_ > 0) {
    --too_deep_;
  } else if (open_.size() > 1) {
    nodes_[open_.back()].end = end;
    open_.pop_back();
  }
}

void Records::Add(const Key& key, absl::string_view text, size_t begin, size_t end,
                  ValueType type) {
  Node& node = Append(Kind::kValue, key, begin, end);
  node.text = text;
  node.type = type;
}

std::vector<Records::LongValue> Records::Finish() {
  at_end_ = window_->is_last();
  Flush();
  for (Node& node : nodes_) node.begin = node.end = node.head_end = 0;
  return std::exchange(long_values_, {});
}

void Records::Flush() {
  for (const uint32_t index : open_) nodes_[index].end = nodes_.back().end;
  Count();
  std::vector<Finding> findings = Weigh();
  const size_t room = std::min(findings.size(), std::max<size_t>(window_->budget / 16, 256));
  std::ranges::partial_sort(findings, findings.begin() + room, [](const auto& a, const auto& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.node < b.node;
  });
  findings.resize(room);
  // A record that is odd in every field must not crowd out the other odd records.
  absl::flat_hash_map<uint32_t, size_t> shown_of_record;
  for (Finding& finding : findings) {
    if (finding.is_outlier) {
      finding.weight *= Fading(shown_of_record[nodes_[finding.node].record]++, 4);
    }
    Show(finding);
  }

  for (uint32_t level = 1; level < open_.size(); ++level) {
    Node node = nodes_[open_[level]];
    node.record = node.record == open_[level] ? level : nodes_[level - 1].record;
    node.parent = level - 1;
    node.carried = true;
    nodes_[level] = node;
    open_[level] = level;
  }
  nodes_.resize(open_.size());
}

uint16_t Records::FindPath(uint16_t parent, uint32_t key, uint16_t previous) {
  const uint64_t id = (uint64_t{parent} + 1) << 32 | key;
  if (const uint16_t guess = paths_[previous].next; paths_[guess].id == id) return guess;
  auto found = path_numbers_.find(id);
  if (found == path_numbers_.end()) {
    if (paths_.size() == kMaxPaths) return kOverflowPath;
    found = path_numbers_.emplace(id, paths_.size()).first;
    paths_.push_back(
        {.id = id, .parent = parent, .depth = static_cast<uint16_t>(paths_[parent].depth + 1)});
  }
  return paths_[previous].next = found->second;
}

// A list, or an object that maps names to like things, as a lock file does.
bool Records::IsCollection(const Node& node) const {
  return node.kind == Kind::kList || node.members > 150 ||
         (node.object_members >= 12 && node.object_members * 10 >= node.members * 9);
}

bool Records::IsFreeText(const Node& node) const {
  const Column& column = paths_[node.path].column;
  return node.kind == Kind::kValue && !node.is_number && column.is_varied();
}

void Records::Count() {
  for (uint32_t i = 1; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.carried) continue;
    const Node& parent = nodes_[node.parent];
    const bool is_item = IsCollection(parent);
    node.record = is_item ? i : parent.record;
    node.path = FindPath(parent.path, is_item ? 0 : node.key.hash, nodes_[i - 1].path);
    Column& column = paths_[node.path].column;
    if (column.count() == 0) paths_[node.path].in_record = nodes_[node.record].parent != 0;
    if (node.kind != Kind::kValue) {
      // An object's size tells when it lacks a field. Of a list, only being empty is telling.
      node.fingerprint = IsCollection(node) ? std::min(node.members, 1U) : node.members;
    } else {
      if (!column.is_open()) node.fingerprint = Fingerprint(node.text);
      if (const float number = ParseQuantity(node.text); !std::isnan(number)) {
        node.is_number = true;
        node.number = number;
        if (node.type == ValueType::kUntyped) node.type = ValueType::kNumber;
        column.AddNumber(number);
      }
    }
    column.Add(node.fingerprint, node.type);
  }
  rare_paths_ = 0;
  // A path comes after its parent.
  for (Path& path : paths_) {
    path.column.Settle();
    path.rare_children = 0;
    if (path.in_record && path.column.count() < kMinRecords) {
      ++rare_paths_;
      ++paths_[path.parent].rare_children;
    }
  }
  for (const Node& node : nodes_) {
    if (IsFreeText(node)) novelty_.Add(node.text, node.path);
  }
}

float Records::WeighOutlier(const Node& node, const Novelty::Verdict& verdict) {
  Path& path = paths_[node.path];
  Column& column = path.column;
  float weight = column.WeighValue(node.fingerprint, node.text);
  const float odd_type = node.path == kOverflowPath ? 0 : column.WeighType(node.type);
  if (node.kind != Kind::kValue) {
    // What is odd about its size shows only in the whole of it.
    const bool is_short = node.end > node.head_end && node.end - node.begin <= kShortBytes;
    return std::max(odd_type, is_short ? weight * 0.3F : 0);
  }
  weight = std::max(weight, odd_type);
  if (node.is_number) {
    if (!node.key.identifies) weight = std::max(weight, column.WeighNumber(node.number));
  } else if (column.is_numeric() && column.is_varied()) {
    weight = std::max(weight, 0.8F * Fading(path.alarms++, 2) * Fading(verdict.repeats, 2));
  } else if (column.count() >= kMinRecords) {
    // Names differ by nature.
    weight = std::max(weight, verdict.standout * (node.key.identifies ? 0.25F : 1));
  }
  if (verdict.alarming && !node.key.identifies) {
    const float crowding = Fading(path.alarms, 6);
    if (verdict.repeats == 0) ++path.alarms;
    weight += (node.key.explains ? 0.5F : 0.1F) * crowding * Fading(verdict.repeats, 1) +
              verdict.standout;
  }

  // A key that few of the records around it have.
  if (column.count() <= 64 && node.path != kOverflowPath) {
    uint64_t records = 0;
    for (uint32_t i = node.record; i != 0; i = nodes_[nodes_[i].parent].record) {
      records = std::max(records, paths_[nodes_[i].path].column.count());
    }
    if (records >= kMinRecords && column.count() * 12 <= records) {
      const bool in_list = nodes_[node.record].parent != 0 &&
                           paths_[nodes_[node.record].path].column.count() < records;
      const float rarity = (in_list ? 0.25F : 0.4F) * Fading(column.count() - 1, 3);
      // Where keys are names, as in a map of dependencies, most are rare.
      const size_t rivals =
          node.parent == node.record && !in_list ? paths_[path.parent].rare_children : rare_paths_;
      weight +=
          rarity * Fading(path.weighed, 2) * Fading(rivals, 16) * (node.key.explains ? 3.0F : 1.0F);
    }
  }
  return node.key.explains && !IsNothing(node.text) ? weight * 1.3F : weight;
}

// The first node of each path shows the shape, and is all there is of a field outside records.
float Records::WeighShape(const Node& node) {
  const Path& path = paths_[node.path];
  const bool is_sole = path.column.count() < kMinRecords;
  if (path.weighed > 0 && !is_sole) return 0;
  if (path.depth <= 2 && is_sole && paths_[nodes_[node.parent].path].column.count() <= 1) {
    return node.kind == Kind::kValue ? 0.6F : 0.3F;
  }
  // A key that the first record lacks is a matter for WeighOutlier.
  if (node.record != 0 && paths_[nodes_[node.record].path].weighed > 1 && path.in_record) return 0;
  const float weight = 0.15F * Fading(shapes_shown_++, 30) * Fading(path.depth, 4);
  return node.kind == Kind::kValue ? weight : weight / 2;
}

std::vector<Records::Finding> Records::Weigh() {
  const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();
  auto next_verdict = verdicts.begin();
  std::vector<Finding> findings;
  uint32_t last_document = 0;
  for (uint32_t i = 1; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.carried) continue;
    if (node.parent == 0 && node.kind != Kind::kValue) last_document = i;
    Path& path = paths_[node.path];
    const Novelty::Verdict verdict = IsFreeText(node) ? *next_verdict++ : Novelty::Verdict{};
    // Most of a large text leaves here.
    if (path.weighed >= kSampledRecords &&
        path.column.IsUsual(node.type, node.is_number, node.number) && verdict.standout == 0 &&
        !verdict.alarming)
      continue;
    const float outlier = WeighOutlier(node, verdict);
    const float shape = WeighShape(node);
    if (outlier > kLeastOutlier || shape > 0) {
      findings.push_back({i, outlier + shape, outlier > kLeastOutlier});
    }
    if (const uint32_t earlier = path.weighed++;
        node.record == i && earlier < kSampledRecords && path.column.count() >= kMinRecords) {
      ShowSample(i, earlier);
    }
  }
  // A stream of events ends with its outcome.
  if (at_end_ && last_document != 0 && nodes_[0].members > 1) {
    size_t shown = 0;
    for (uint32_t i = last_document; i < nodes_.size() && shown < 16; ++i) {
      const Node& node = nodes_[i];
      if (node.kind != Kind::kValue || node.record != last_document) continue;
      // A value that the other records share is no news.
      const Column& column = paths_[node.path].column;
      if (!node.key.explains && column.count() >= kMinRecords && !column.is_varied()) continue;
      findings.push_back({i, node.key.explains ? 0.4F : 0.1F * Fading(shown++, 4), false});
    }
  }
  return findings;
}

Records::Span Records::FindIdentity(uint32_t record) const {
  if (nodes_[record].key.hash != 0) return {nodes_[record].begin, nodes_[record].head_end};
  Span best;
  const uint32_t end = std::min<size_t>(nodes_.size(), record + 200);
  for (uint32_t i = record + 1; i < end && nodes_[i].parent >= record; ++i) {
    const Node& node = nodes_[i];
    if (node.record != record || node.kind != Kind::kValue || node.text.size() > kShortBytes ||
        !paths_[node.path].column.is_varied()) {
      continue;
    }
    if (node.key.identifies) return {node.begin, node.end};
    if (best.empty() && !node.is_number) best = {node.begin, node.end};
  }
  return best;
}

// The first record shows what all are like. The next ones use what room the outliers leave.
void Records::ShowSample(uint32_t index, uint32_t earlier) {
  const Node& record = nodes_[index];
  if (paths_[nodes_[record.parent].path].column.count() >= kMinRecords) return;
  const size_t size = record.end - record.begin;
  const float density = 0.0006F * Fading(earlier, 10);
  if (size <= window_->budget / 3) {
    const float value =
        earlier == 0 ? 0.4F + size / 1000.0F : density * std::min(size, kShortBytes);
    ShowBytes(record.begin, record.end, value);
  }
  if (size <= kShortBytes) return;
  if (const Span name = FindIdentity(index); !name.empty()) {
    ShowBytes(name.begin, name.end, density * Cost(name.size()) / 2);
  }
}

void Records::Show(const Finding& finding) {
  const Node& node = nodes_[finding.node];
  if (node.text.size() > kShortBytes) ShowLongValue(node, finding.weight);
  const bool is_long = node.text.size() > kLongValueBytes;
  const bool is_whole = node.kind == Kind::kValue || node.end - node.begin <= kShortBytes;
  Span span{node.begin, is_whole ? node.end : node.head_end};
  if (is_long) span.end = std::min<size_t>(span.end, span.begin + kShortBytes / 2);
  // A sentence holds more than a word does.
  const float value = finding.weight * (is_long ? 0.5F : 1 + node.text.size() / 100.0F);
  if (!finding.is_outlier) {
    ShowBytes(span.begin, span.end, value);
    return;
  }

  // The outlier and the names of the records that it is in are one pick where they are close, and
  // else picks of one value per byte, so that they are taken or left together.
  absl::InlinedVector<Span, 4> spans = {span};
  for (uint32_t i = node.record; i != 0; i = nodes_[nodes_[i].parent].record) {
    const Node& record = nodes_[i];
    if (record.kind == Kind::kValue || paths_[record.path].column.count() <= 1) continue;
    const size_t size = record.end - record.begin;
    if (size <= window_->budget / 4)
      ShowBytes(record.begin, record.end, size <= kShortBytes ? value : value / 3);
    const Span name = FindIdentity(i);
    if (name.empty()) continue;
    const Span both{std::min(name.begin, spans.back().begin), std::max(name.end, spans.back().end)};
    if (both.size() <= spans.back().size() + name.size() + kNearBytes) {
      spans.back() = both;
    } else {
      spans.push_back(name);
    }
  }
  // Scattered lines are hard to read, which only a clear outlier is worth.
  if (spans.size() > 1 && finding.weight < 3 * kLeastOutlier) return;
  float cost = 0;
  for (const Span& part : spans) cost += Cost(part.size());
  for (const Span& part : spans)
    ShowBytes(part.begin, part.end, 1.5F * value * Cost(part.size()) / cost);
  if (node.parent != 0 && node.parent != node.record && finding.weight > 0.25F) {
    ShowBytes(nodes_[node.parent].begin, nodes_[node.parent].head_end, value / 8);
  }
}

// Offers the part of it that stands out, and keeps it for Finish to return.
void Records::ShowLongValue(const Node& node, float weight) {
  const bool is_sole = paths_[node.path].column.count() < kMinRecords;
  if (node.text.size() > kLongValueBytes &&
      std::ranges::none_of(long_values_, [&](const LongValue& known) {
        return known.text.data() == node.text.data();
      })) {
    const bool is_payload = node.text.size() * 8 > window_->raw.size();
    if (is_payload || weight > 0.1F) {
      long_values_.push_back({node.text, is_payload ? 1 : std::min(weight, 1.0F)});
    }
  }

  if (const size_t rare = is_sole ? 0 : novelty_.FindRareWord(node.text, node.path); rare > 0) {
    const size_t at = node.end - std::min<size_t>(node.text.size() - rare, node.end - node.begin);
    PickBytes(*window_, at - std::min<size_t>(at - node.begin, 40),
              std::min<size_t>(at + kShortBytes / 2, node.end), weight, *picks_);
  }
}

// Widens the bytes to whole lines, if the lines are short.
void Records::ShowBytes(size_t begin, size_t end, float value) {
  if (begin >= end) return;
  const auto line_at = [&](size_t position) -> const Line& {
    return *(std::ranges::upper_bound(window_->lines, position, {}, &Line::begin) - 1);
  };
  const size_t line_begin = line_at(begin).begin;
  const size_t line_end = line_at(end - 1).end;
  if ((begin - line_begin) + (line_end - end) <= kShortBytes) {
    begin = line_begin;
    end = line_end;
  } else if (end < line_end && window_->raw[end] == ',') {
    // Neighbours then touch, and need no marker between them.
    end += absl::StartsWith(window_->raw.substr(end), ", ") ? 2 : 1;
  }
  PickBytes(*window_, begin, end, value, *picks_);
}

}  // namespace perch::formats
