#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "artifacts/projection/engine/edits.h"

namespace perch {

// How far to read before a range, so that a credential that starts there is recognised.
inline constexpr size_t kMaskContextBytes = 32 << 10;

// Any bytes, shown as a projection shows its spans: as valid UTF-8, without control codes and with
// credentials masked. Neither a control code, an invalid byte nor a cut hides a credential from it.
class MaskedText {
 public:
  // Gives the text for bytes `begin` up to `end`, which are not UTF-8.
  using Marker = std::function<std::string(size_t begin, size_t end)>;

  struct Shown {
    std::string text;
    bool masked = false;
  };

  explicit MaskedText(std::string bytes);

  // Bytes `begin` up to `end`, and the rest of any character or credential that they cut. Without
  // a `marker`, each invalid byte becomes U+FFFD.
  Shown Show(size_t begin, size_t end, const Marker& marker = nullptr) const;
  Shown ShowAll() const { return Show(0, bytes_.size()); }

 private:
  std::string bytes_;
  // The same, with a stand-in for each invalid byte.
  std::string valid_;
  std::vector<Edit> edits_;
};

}  // namespace perch
