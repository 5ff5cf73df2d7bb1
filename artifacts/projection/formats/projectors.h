// The projectors. Each is made by a function that looks at a text's first window, and returns null
// unless the whole text seems to be in its format.
#pragma once

#include <memory>
#include <vector>

#include "artifacts/projection/window.h"

namespace perch {
class FileIndex;
}  // namespace perch

namespace perch::formats {

struct Specimen {
  const Window& window;
  // From SampleLines. Not empty.
  std::vector<absl::string_view> lines;
  bool looks_like_log = false;
  // How many strings of JSON the text is inside.
  int nesting = 0;
  // Null inside a string.
  FileIndex* files = nullptr;
};

std::unique_ptr<Projector> RecogniseJson(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseDiff(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseGitLog(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseGitStatus(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseSearch(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseYaml(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseTable(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseSource(const Specimen& specimen);
std::unique_ptr<Projector> RecogniseProse(const Specimen& specimen);

// The first of those that answers.
std::unique_ptr<Projector> RecogniseAny(const Window& first, int nesting, FileIndex* files);

}  // namespace perch::formats
