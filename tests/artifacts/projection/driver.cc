// project-file: prints an excerpt of its standard input, for measuring projectors without a daemon.
#include <getopt.h>
#include <unistd.h>

#include <cstdint>
#include <iostream>

#include "absl/strings/numbers.h"
#include "artifacts/projection/excerpt.h"
#include "base/files.h"
#include "base/text.h"

namespace perch {
namespace {

absl::StatusOr<ExcerptRequest> ParseFlags(int argc, char** argv) {
  constexpr option kOptions[] = {{"budget", required_argument, nullptr, 'b'},
                                 {"failed", required_argument, nullptr, 'f'},
                                 {"query", required_argument, nullptr, 'q'},
                                 {}};
  ExcerptRequest request{.budget = 4096, .fetch_command = "perch cat art_0123456789abcdefghjk"};
  bool ok = true;
  for (int flag = 0; ok && (flag = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    if (flag == 'q') request.query = optarg;
    ok = flag == 'q' || (flag == 'b' && absl::SimpleAtoi(optarg, &request.budget)) ||
         (flag == 'f' && absl::SimpleAtob(optarg, &request.failed));
  }
  if (ok && optind == argc) return request;
  return absl::InvalidArgumentError("usage: project-file [--budget N] [--failed=BOOL] [--query Q]");
}

absl::Status Run(int argc, char** argv) {
  PERCH_ASSIGN_OR_RETURN(const ExcerptRequest request, ParseFlags(argc, argv));
  PERCH_ASSIGN_OR_RETURN(std::string text, ReadAll(STDIN_FILENO, UINT32_MAX));
  if (!IsValidUtf8(text)) text = ToValidUtf8(text);
  StringContent content(text);
  PERCH_ASSIGN_OR_RETURN(const Excerpt excerpt, MakeExcerpt(content, request));
  return WriteAll(STDOUT_FILENO, excerpt.text);
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  const absl::Status status = perch::Run(argc, argv);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
