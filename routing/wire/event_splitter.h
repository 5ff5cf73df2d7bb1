#pragma once

#include <functional>
#include <string>

#include "absl/strings/string_view.h"

namespace perch {

// Takes the data out of server-sent events as their bytes arrive.
class EventSplitter {
 public:
  using Sink = std::function<void(std::string data)>;

  void Feed(absl::string_view bytes, const Sink& sink);
  // For a last event that lacks its blank line.
  void Finish(const Sink& sink);

  // How many of the bytes that were fed belong to an event that has not ended.
  size_t pending_bytes() const { return pending_bytes_; }

 private:
  void ReadLine(absl::string_view line, const Sink& sink);

  std::string line_;
  std::string data_;
  bool after_return_ = false;
  size_t pending_bytes_ = 0;
};

}  // namespace perch
