#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

// Named bytes, somewhere else. A key has only letters, digits, "/", "-", "_" and ".". Safe to call
// from any thread. Calls block. Whatever the store does wrong is UNAVAILABLE, with the cause.
class ObjectStore {
 public:
  // Gives the next piece, which is empty at the end.
  using Source = std::function<absl::StatusOr<std::string>()>;
  using Sink = std::function<absl::Status(absl::string_view)>;
  struct Entry {
    std::string key;
    // By the store's clock.
    absl::Time written;
  };
  // Returns whether to go on. It may call the store.
  using Visitor = std::function<absl::StatusOr<bool>(const Entry&)>;

  virtual ~ObjectStore() = default;

  virtual absl::Status Put(const std::string& key, absl::string_view bytes) = 0;
  // The same for about `size` bytes that need not fit in memory. The object appears whole or not at
  // all. An error of `source` is returned as it is.
  virtual absl::Status Upload(const std::string& key, uint64_t size, const Source& source) = 0;
  // NOT_FOUND if there is no such object. An error of `sink` is returned as it is.
  virtual absl::Status Download(const std::string& key, const Sink& sink) = 0;
  // OK also if there was none.
  virtual absl::Status Delete(const std::string& key) = 0;
  virtual absl::Status List(const std::string& prefix, const Visitor& visit) = 0;
  // Visits "`prefix`NAME/" once for all the keys that start so.
  virtual absl::Status ListFolders(const std::string& prefix, const Visitor& visit) = 0;
  // Drops what uploads under `prefix` that began before `time` have stored without finishing.
  virtual absl::Status AbandonUploads(const std::string& prefix, absl::Time time) = 0;

  // Ends every call, now and from now on.
  virtual void Interrupt() = 0;
};

}  // namespace perch
