// The one model of structured data, behind JSON, YAML and tables: it keeps the shape and the
// outliers, each with the field that identifies its record.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "artifacts/projection/formats/column.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/window.h"

namespace perch::formats {

// A member's name. The default is that of a list's item.
struct Key {
  static Key Named(absl::string_view name);

  uint32_t hash = 0;
  // Like "id" or "name".
  bool identifies = false;
  // Like "error" or "message".
  bool explains = false;
};

// A parser describes a window as nested objects, lists and values, then calls Finish. The whole
// text is a list of documents, and containers may stay open from one window to the next. Positions
// are in `Window::raw`, and a member begins at its key.
class Records {
 public:
  enum class Kind : uint8_t { kObject, kList, kValue };

  // A value that is too long to show, and important enough to be projected by itself.
  struct LongValue {
    absl::string_view text;
    float weight;
  };

  Records();

  // `window` and `picks` are used until Finish.
  void Start(const Window& window, std::vector<Pick>& picks);
  // Its key and opening bracket are at `begin` up to `head_end`.
  void Open(Kind kind, const Key& key, size_t begin, size_t head_end);
  void Close(size_t end);
  // `text` must last until Finish.
  void Add(const Key& key, absl::string_view text, size_t begin, size_t end,
           ValueType type = ValueType::kUntyped);
  std::vector<LongValue> Finish();

  // How many containers are open.
  size_t depth() const { return open_.size() - 1 + too_deep_; }
  // How many of those are nested too deeply to be told apart. A parser may open and close such
  // containers by changing it, as long as it is not zero.
  uint64_t& too_deep() { return too_deep_; }

 private:
  struct Node {
    absl::string_view text;
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t head_end = 0;
    uint32_t parent = 0;
    uint32_t members = 0;
    uint32_t object_members = 0;
    Key key;
    Kind kind = Kind::kValue;
    ValueType type = ValueType::kUntyped;
    // It was opened in an earlier batch, which has counted it.
    bool carried = false;

    // Set when its batch is counted.
    bool is_number = false;
    uint16_t path = 0;
    // The innermost item of a list or map that it is, or is in.
    uint32_t record = 0;
    float number = 0;
    uint64_t fingerprint = 0;
  };

  // The nodes that the same keys lead to.
  struct Path {
    uint64_t id = 0;
    uint16_t parent = 0;
    uint16_t rare_children = 0;
    // The path that followed it last time, which saves a look-up in regular data.
    uint16_t next = 0;
    uint16_t depth = 0;
    // It is inside an item of a list or map, other than the list of documents.
    bool in_record = false;
    uint32_t weighed = 0;
    uint32_t alarms = 0;
    Column column;
  };

  struct Span {
    size_t size() const { return end - begin; }
    bool empty() const { return begin >= end; }

    uint32_t begin = 0;
    uint32_t end = 0;
  };

  struct Finding {
    uint32_t node;
    float weight;
    // It is an outlier, and not merely part of the shape.
    bool is_outlier;
  };

  Node& Append(Kind kind, const Key& key, size_t begin, size_t end);
  void Flush();
  void Count();
  uint16_t FindPath(uint16_t parent, uint32_t key, uint16_t previous);
  bool IsCollection(const Node& node) const;
  bool IsFreeText(const Node& node) const;
  float WeighOutlier(const Node& node, const Novelty::Verdict& verdict);
  float WeighShape(const Node& node);
  std::vector<Finding> Weigh();
  Span FindIdentity(uint32_t record) const;
  void ShowSample(uint32_t index, uint32_t earlier);
  void Show(const Finding& finding);
  void ShowLongValue(const Node& node, float weight);
  void ShowBytes(size_t begin, size_t end, float value);

  const Window* window_ = nullptr;
  std::vector<Pick>* picks_ = nullptr;
  std::vector<LongValue> long_values_;

  // The batch, in the text's order. The first is the list of documents.
  std::vector<Node> nodes_;
  std::vector<uint32_t> open_;
  uint64_t too_deep_ = 0;
  bool at_end_ = false;

  std::vector<Path> paths_;
  absl::flat_hash_map<uint64_t, uint16_t> path_numbers_;
  size_t rare_paths_ = 0;
  size_t shapes_shown_ = 0;
  Novelty novelty_;
};

}  // namespace perch::formats
