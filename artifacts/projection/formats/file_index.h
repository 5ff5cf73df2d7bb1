// Where the files of a diff are named, so that a gap can say which of them it hides.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"

namespace perch {

// Memory is bounded: files beyond a million are not counted.
class FileIndex {
 public:
  struct Name {
    uint64_t offset = 0;
    // How many files come before it.
    size_t number = 0;
    std::string path;
    bool is_generated = false;
  };

  // A listed name takes this much more than its path.
  static constexpr size_t kSeparatorBytes = 2;

  // `room` is what an excerpt has for text and names together.
  explicit FileIndex(size_t room) : room_(room) {}
  FileIndex() = default;

  // `offset` is the last byte of the line that names the file. Offsets come in order.
  void Add(uint64_t offset, absl::string_view path, bool is_generated);
  // Part of the text was not looked at.
  void MarkPartial() { is_partial_ = true; }

  // There may be files that are not counted.
  bool is_partial() const { return is_partial_; }
  size_t CountBefore(uint64_t offset) const;
  // The names to list, each once and in order: all if they leave some room for changes, and
  // otherwise half the room's worth, hand-written files first.
  std::vector<Name> ChooseNames() const;

 private:
  size_t room_ = 0;
  bool is_partial_ = false;
  std::vector<uint64_t> offsets_;
  std::vector<Name> names_;
  absl::flat_hash_set<std::string> known_;
  size_t written_bytes_ = 0;
  size_t generated_bytes_ = 0;
};

}  // namespace perch
