// ranker_features: reads a log on standard input. For each line that the ranker would give to its
// trees, prints the features in hexadecimal, a space, and the line's text.
#include <unistd.h>

#include <iostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/engine/lines.h"
#include "artifacts/projection/ranker/candidates.h"
#include "artifacts/projection/ranker/features.h"
#include "base/files.h"

namespace perch::ranker {
namespace {

std::string DumpWindow(const Window& window) {
  const Scan scan = ScanWindow(window);
  const std::vector<uint32_t> candidates = ChooseCandidates(scan);
  const FeatureTable table = DescribeCandidates(window, scan, candidates);
  std::string out;
  std::string features(kFeatureCount, '\0');
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t i = 0; i < kFeatureCount; ++i) features[i] = table.column(i)[row];
    absl::StrAppend(&out, absl::BytesToHexString(features), " ",
                    window.lines[scan.entries[candidates[row]].line].text, "\n");
  }
  return out;
}

absl::Status Run() {
  PERCH_ASSIGN_OR_RETURN(const std::string text, ReadAll(STDIN_FILENO, UINT32_MAX));
  std::string storage;
  for (Window window{.text_size = text.size()}; window.offset < text.size();
       window.offset += window.raw.size()) {
    FillWindow(absl::string_view(text).substr(window.offset), storage, window);
    PERCH_RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, DumpWindow(window)));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace perch::ranker

int main() {
  const absl::Status status = perch::ranker::Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
