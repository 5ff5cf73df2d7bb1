#include "artifacts/projection/formats/formats.h"

#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch {
namespace formats {

std::unique_ptr<Projector> RecogniseAny(const Window& first, int nesting, FileIndex* files) {
  Specimen specimen{
      .window = first, .lines = SampleLines(first), .nesting = nesting, .files = files};
  if (specimen.lines.empty()) return nullptr;
  specimen.looks_like_log = LooksLikeLog(specimen.lines);
  // The formats with the surest signs come first.
  for (const auto recognise :
       {RecogniseJson, RecogniseDiff, RecogniseGitLog, RecogniseGitStatus, RecogniseSearch,
        RecogniseYaml, RecogniseTable, RecogniseSource, RecogniseProse}) {
    if (std::unique_ptr<Projector> projector = recognise(specimen)) return projector;
  }
  return nullptr;
}

}  // namespace formats

std::unique_ptr<Projector> RecogniseFormat(const Window& first, FileIndex& files) {
  return formats::RecogniseAny(first, /*nesting=*/0, &files);
}

}  // namespace perch
