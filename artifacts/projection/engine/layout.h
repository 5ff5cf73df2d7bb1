#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "artifacts/projection/engine/material.h"

namespace perch {

// Which of the material is shown, and what that takes in bytes. Positions are indexes of cuts.
class Layout {
 public:
  // Starts with nothing shown. Both arguments must outlive this.
  Layout(const Material& material, const std::string& fetch_command);

  // Render gives no more than this, as long as a gap remains.
  int64_t size() const { return size_; }
  // The start of each gap, and its end.
  const std::map<size_t, size_t>& gaps() const { return gaps_; }
  // Without the list of a diff's files.
  int64_t MarkerSize(size_t from, size_t to) const;
  bool IsShown(size_t from, size_t to) const;

  // What Show would add to the size: the text that is not yet shown, and the markers that it opens,
  // less those that it closes. Everything between the two cuts is loaded.
  int64_t CostOfShowing(size_t from, size_t to) const;
  void Show(size_t from, size_t to);

  // Sets all but the format.
  Excerpt Render() const;

 private:
  // All that stands for a gap.
  int64_t GapSize(size_t from, size_t to) const;
  std::map<size_t, size_t>::const_iterator FirstGapEndingAfter(size_t at) const;

  const Material* material_;
  const std::string* fetch_command_;
  std::map<size_t, size_t> gaps_;
  int64_t size_ = 0;
};

}  // namespace perch
