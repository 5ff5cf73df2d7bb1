#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "artifacts/projection/excerpt.h"

namespace perch {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(SkipTest, LooksOnlyAtBothEndsAndStillNumbersLinesTruly) {
  std::string log;
  for (int line = 1; line <= 400'000; ++line) {
    const bool planted = line == 200'000 || line == 399'000;
    absl::StrAppend(&log,
                    planted ? "fatal error: cannot open the file at line "
                            : "a routine step of the build, which is line ",
                    line, "\n");
  }
  StringContent content(log);
  ExcerptRequest request{.budget = 1024, .failed = true, .fetch_command = "perch cat r"};
  EXPECT_THAT(MakeExcerpt(content, request)->text, HasSubstr("file at line 200000\n"));

  request.max_scanned_bytes = 4 << 20;
  const Excerpt excerpt = MakeExcerpt(content, request).value();
  EXPECT_THAT(excerpt.text, Not(HasSubstr("line 200000\n")));
  EXPECT_THAT(excerpt.text, HasSubstr("file at line 399000\n"));
  for (const Span& span : excerpt.shown) {
    if (span.begin == 0) continue;
    const auto lines_before = std::count(log.begin(), log.begin() + span.begin, '\n');
    EXPECT_THAT(excerpt.text, HasSubstr(absl::StrCat("-", lines_before, "]")));
  }
}

}  // namespace
}  // namespace perch
