#pragma once

#include <cstdlib>
#include <string>

#include "base/files.h"

namespace perch {

// A directory that lasts as long as this object.
class TemporaryDirectory {
 public:
  TemporaryDirectory() { PERCH_CHECK(mkdtemp(path_.data()) != nullptr); }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { RemoveTree(path_).IgnoreError(); }

  const std::string& path() const { return path_; }
  std::string operator/(absl::string_view name) const { return JoinPath(path_, name); }

 private:
  std::string path_ = "/tmp/perch-test-XXXXXX";
};

}  // namespace perch
