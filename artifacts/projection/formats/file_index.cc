#include "artifacts/projection/formats/file_index.h"

#include <algorithm>

#include "artifacts/projection/credentials.h"

namespace perch {
namespace {

constexpr size_t kMaxFiles = 1 << 20;
constexpr size_t kMaxPathBytes = 400;

}  // namespace

void FileIndex::Add(uint64_t offset, absl::string_view path, bool is_generated) {
  if (offsets_.size() == kMaxFiles) return MarkPartial();
  offsets_.push_back(offset);
  size_t& bytes = is_generated ? generated_bytes_ : written_bytes_;
  if (bytes > room_ || path.empty() || path.size() > kMaxPathBytes) return;
  if (!known_.emplace(path).second) return;
  bytes += path.size() + kSeparatorBytes;
  if (!FindCredentials(path).empty()) return;
  names_.push_back({offset, offsets_.size() - 1, std::string(path), is_generated});
}

size_t FileIndex::CountBefore(uint64_t offset) const {
  return std::ranges::lower_bound(offsets_, offset) - offsets_.begin();
}

std::vector<FileIndex::Name> FileIndex::ChooseNames() const {
  if (written_bytes_ + generated_bytes_ <= room_ * 4 / 5) return names_;
  std::vector<Name> chosen;
  size_t left = room_ / 2;
  for (const bool generated : {false, true}) {
    for (const Name& name : names_) {
      const size_t bytes = name.path.size() + kSeparatorBytes;
      if (name.is_generated != generated || bytes > left) continue;
      left -= bytes;
      chosen.push_back(name);
    }
  }
  std::ranges::sort(chosen, {}, &Name::offset);
  return chosen;
}

}  // namespace perch
