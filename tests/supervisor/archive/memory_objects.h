#pragma once

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "absl/time/clock.h"
#include "supervisor/archive/object_store.h"

namespace perch {

// An object store in memory, whose every change a test can refuse.
class MemoryObjects final : public ObjectStore {
 public:
  struct Object {
    std::string bytes;
    absl::Time written;
  };

  absl::Status Put(const std::string& key, absl::string_view bytes) override {
    PERCH_RETURN_IF_ERROR(before_change(key));
    const std::lock_guard lock(mutex_);
    objects[key] = {std::string(bytes), absl::Now()};
    puts.push_back(key);
    return absl::OkStatus();
  }

  absl::Status Upload(const std::string& key, uint64_t, const Source& source) override {
    for (std::string bytes;;) {
      PERCH_ASSIGN_OR_RETURN(const std::string piece, source());
      if (piece.empty()) return Put(key, bytes);
      bytes += piece;
    }
  }

  absl::Status Download(const std::string& key, const Sink& sink) override {
    const std::lock_guard lock(mutex_);
    gets.push_back(key);
    return objects.contains(key) ? sink(objects[key].bytes) : absl::NotFoundError(key);
  }

  absl::Status Delete(const std::string& key) override {
    PERCH_RETURN_IF_ERROR(before_change(key));
    const std::lock_guard lock(mutex_);
    objects.erase(key);
    return absl::OkStatus();
  }

  absl::Status List(const std::string& prefix, const Visitor& visit) override {
    for (const std::string& key : Keys(prefix)) {
      PERCH_ASSIGN_OR_RETURN(const bool more, visit({key, objects.at(key).written}));
      if (!more) break;
    }
    return absl::OkStatus();
  }

  absl::Status ListFolders(const std::string& prefix, const Visitor& visit) override {
    std::set<std::string> folders;
    for (const std::string& key : Keys(prefix)) {
      folders.insert(key.substr(0, key.find('/', prefix.size()) + 1));
    }
    for (const std::string& folder : folders) PERCH_RETURN_IF_ERROR(visit({folder}).status());
    return absl::OkStatus();
  }

  // No upload here is ever half done, and no call ever waits.
  absl::Status AbandonUploads(const std::string&, absl::Time) override { return absl::OkStatus(); }
  void Interrupt() override {}

  std::vector<std::string> Keys(const std::string& prefix = "") const {
    std::vector<std::string> keys;
    for (const auto& [key, object] : objects) {
      if (key.starts_with(prefix)) keys.push_back(key);
    }
    return keys;
  }

  bool Holds(const std::string& text) const {
    return std::ranges::any_of(objects, [&text](const auto& entry) {
      return entry.second.bytes.find(text) != std::string::npos;
    });
  }

  std::map<std::string, Object> objects;
  // The keys, in the order of the calls.
  std::vector<std::string> puts;
  std::vector<std::string> gets;
  std::function<absl::Status(const std::string& key)> before_change = [](const std::string&) {
    return absl::OkStatus();
  };

 private:
  std::mutex mutex_;
};

}  // namespace perch
