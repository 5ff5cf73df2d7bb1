#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace perch::fakes {

inline constexpr size_t kShortestCompressed = 512;

// The lower-case hexadecimal SHA-256.
std::string Sha256(std::string_view bytes);

// What compression removed, as one file per text, which any thread or process may read.
class Originals {
 public:
  explicit Originals(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // Returns whether the text is kept. `hash` is hexadecimal.
  bool Keep(const std::string& hash, const std::string& text) const;

  // `handle` is a hash, alone or inside a marker.
  std::optional<std::string> Find(std::string_view handle) const;

 private:
  std::filesystem::path directory_;
};

// The first and last bytes of a text of at least kShortestCompressed, with `note` between them.
std::string Elide(const std::string& text, const std::string& note);

}  // namespace perch::fakes
