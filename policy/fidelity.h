// How content may be shown, and the type that keeps exact content from a compressor.
#pragma once

#include <cstdint>
#include <optional>

#include "perch/v1/artifact.pb.h"

namespace perch {

struct ContentFacts {
  v1::ContentKind kind = v1::CONTENT_KIND_UNSPECIFIED;
  uint64_t size = 0;
  bool is_utf8 = false;
  // Text, though perhaps with a few bytes that are not UTF-8.
  bool is_text = false;
};

inline v1::Fidelity Classify(const ContentFacts& facts, size_t budget) {
  // Every other kind is exact, also one from a later release.
  if (facts.kind != v1::CONTENT_KIND_UNSPECIFIED || !facts.is_utf8) {
    return v1::FIDELITY_EXACT_REQUIRED;
  }
  if (!facts.is_text) return v1::FIDELITY_UNSUPPORTED;
  return facts.size <= budget ? v1::FIDELITY_BYPASS : v1::FIDELITY_COMPRESSIBLE;
}

// Content that may be shortened. A `Compressor` takes one of these, and the only way to
// get one is to ask the content for its facts.
template <typename Content>
class Compressible {
 public:
  // `content` must outlive the result.
  static std::optional<Compressible> Check(Content& content) {
    if (Classify(content.facts(), /*budget=*/0) != v1::FIDELITY_COMPRESSIBLE) return std::nullopt;
    return Compressible(content);
  }

  Content& content() const { return *content_; }

 private:
  explicit Compressible(Content& content) : content_(&content) {}

  Content* content_;
};

}  // namespace perch
