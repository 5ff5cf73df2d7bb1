#pragma once

#include <cstdint>
#include <functional>
#include <optional>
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

  // What a client needs to resume the stream: the id of the last event that has ended, and the wait
  // that the server asked for.
  const std::string& last_id() const { return last_id_; }
  std::optional<uint32_t> retry_ms() const { return retry_ms_; }

 private:
  void ReadLine(absl::string_view line, const Sink& sink);

  std::string line_;
  std::string data_;
  std::string id_;
  std::string last_id_;
  std::optional<uint32_t> retry_ms_;
  bool after_return_ = false;
  size_t pending_bytes_ = 0;
};

}  // namespace perch
