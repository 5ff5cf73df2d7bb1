#include "artifacts/projection/reports/reports.h"

#include <cmath>
#include <random>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/engine/lines.h"
#include "gtest/gtest.h"

namespace perch {
namespace {

// A failed command's output, weighed as if the ranker had valued all its lines alike.
class Weighed {
 public:
  explicit Weighed(std::string text, float ranked = 0.01f) : text_(std::move(text)) {
    window_.failed = true;
    FillWindow(text_, storage_, window_);
    values_.assign(window_.lines.size(), ranked);
    WeighReports(window_, values_);
  }

  // The value of the first line that has `part`.
  float operator[](absl::string_view part) const {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (absl::StrContains(window_.lines[i].text, part)) return values_[i];
    }
    ADD_FAILURE() << "no line has " << part;
    return 0;
  }
  const std::vector<float>& values() const { return values_; }

 private:
  std::string text_;
  std::string storage_;
  Window window_;
  std::vector<float> values_;
};

std::string Numbered(absl::string_view before, absl::string_view after) {
  std::string text;
  for (int i = 1; i <= 50; ++i) absl::StrAppend(&text, before, i, after);
  return text;
}

struct Report {
  const char* name;
  const char* text;
  std::vector<const char*> facts;
  const char* noise;
};

class ReportTest : public testing::TestWithParam<Report> {};

TEST_P(ReportTest, ValuesFactsWellAboveNoise) {
  const Weighed weighed(GetParam().text);
  for (const char* fact : GetParam().facts) {
    EXPECT_GT(weighed[fact], 3 * weighed[GetParam().noise]) << fact;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Tools, ReportTest,
    testing::Values(
        Report{"Msvc",
               "C:\\w\\a.cpp(3,1): warning C4100: idle\r\nC:\\w\\a.cpp(9): error C2065: 'n'\r\n",
               {"C2065"},
               "C4100"},
        Report{"Maven",
               "[WARNING] /w/A.java:[2,1] old\n[ERROR] /w/B.java:[7,3] cannot find symbol\n  "
               "symbol: class Oar\n",
               {"B.java", "Oar"},
               "A.java"},
        Report{"Template",
               "/usr/include/v.h:8:1:   required from 'f'\nboat.cc:4:2:   required from "
               "here\n/usr/include/v.h:2:1: error: no match\n",
               {"boat.cc", "no match"},
               "from 'f'"},
        Report{"Rustc",
               "warning: unused\n --> a.rs:1:1\n\nerror[E0308]: mismatched\n --> b.rs:2:2\n",
               {"E0308", "b.rs"},
               "a.rs"},
        Report{"Eslint",
               "/w/a.js\n  1:1  warning  Loose  eqeqeq\n\n/w/b.js\n  2:1  error  Unreachable  "
               "no-unreachable\n",
               {"b.js", "Unreachable"},
               "a.js"},
        Report{"Linker",
               "make: Leaving directory\na.c:(.text+0x5): undefined reference to `row'\n",
               {"`row'"},
               "make: Leaving"},
        Report{"Pytest",
               "=== FAILURES ===\n___ test_oar ___\n    setup()\n>   assert n == 2\nE   assert 1 "
               "== 2\n\nt.py:4: AssertionError\n=== 1 failed in 1s ===\n",
               {"test_oar", "1 == 2", "t.py:4", "1 failed"},
               "setup()"},
        Report{"GoTest",
               "=== RUN   TestA\n    a_test.go:3: error is fine\n--- PASS: TestA (0s)\n=== RUN   "
               "TestB\n    a_test.go:9: short by 2\n--- FAIL: TestB (0s)\n",
               {"short by", "FAIL: TestB"},
               "is fine"},
        Report{"Mocha",
               "  ✓ reports an error\n  1 failing\n\n  1) boat floats:\n     AssertionError: "
               "sank\n      at f (node_modules/x/i.js:1:1)\n      at g (test/b.js:4:2)\n",
               {"floats", "sank", "test/b.js", "1 failing"},
               "reports an"},
        Report{"Rspec",
               "Failures:\n\n  1) Boat floats\n     expected: 1\n          got: 2\n     # "
               "/x/gems/r.rb:1:in `a'\n     # ./spec/b.rb:4:in `b'\n\n2 examples, 1 failure\n",
               {"floats", "got: 2", "spec/b.rb", "2 examples"},
               "gems"},
        Report{"JavaCause",
               "java.lang.RuntimeException: wrapped\n\tat a.B.c(B.java:1)\nCaused by: "
               "java.io.IOException: full\n\tat java.io.F.a(F.java:1)\n\tat "
               "java.io.F.b(F.java:2)\n\tat a.Log.put(Log.java:8)\n",
               {"full", "Log.java"},
               "F.java:2"},
        Report{"Python",
               "Traceback (most recent call last):\n  File \"boat.py\", line 2, in row\n    "
               "get()\n  File \"/x/site-packages/a.py\", line 1, in get\n    b()\n  File "
               "\"/x/site-packages/b.py\", line 1, in b\n    c()\nOSError: leak\n",
               {"leak", "boat.py"},
               "/a.py"},
        Report{"Git",
               "Auto-merging a\nCONFLICT (content): Merge conflict in b\n",
               {"CONFLICT"},
               "Auto-merging"}),
    [](const testing::TestParamInfo<Report>& info) { return info.param.name; });

TEST(ReportsTest, PrefersARareMessageToAFloodOfOne) {
  const Weighed weighed(Numbered("a.py:", ": error: Missing annotation\n") +
                        "b.py:1: error: No such name\n");
  EXPECT_GT(weighed["b.py"], 10 * weighed["a.py:5:"]);
  EXPECT_GT(weighed["a.py:1:"], 10 * weighed["a.py:5:"]);
}

TEST(ReportsTest, FindsTheSevereLineOfAJapaneseLog) {
  const Weighed weighed("[エラー] 接続できません\n" + Numbered("[情報] 処理 ", " 完了\n"));
  EXPECT_GT(weighed["接続"], 100 * weighed["処理 7"]);
}

TEST(ReportsTest, NeverLowersTheRankersValuesInAJobLog) {
  const Weighed weighed("##[group]Run make\n" + Numbered("a.c:", ":1: warning: unused\n"), 0.5f);
  for (const float value : weighed.values()) EXPECT_GE(value, 0.5f);
}

TEST(ReportsTest, GivesFiniteValuesToShuffledFragments) {
  const std::vector<std::string> pieces = {"\n",
                                           "\n",
                                           "\n",
                                           " ",
                                           "\t",
                                           ":",
                                           "1",
                                           "a.go:1:",
                                           "at ",
                                           "f(x)",
                                           "File \"",
                                           "--- FAIL: ",
                                           "#0 ",
                                           "^-- SC",
                                           "In a line 1:",
                                           "--> ",
                                           "E ",
                                           "__ a __",
                                           "== FAILURES ==",
                                           "panic: ",
                                           "goroutine ",
                                           "Error",
                                           "*** sec",
                                           "Start ",
                                           "not ok ",
                                           "%]",
                                           "error: ",
                                           "| ",
                                           "‘",
                                           "{"};
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (size_t count = 1 + random() % 30; count > 0; --count)
      text += pieces[random() % pieces.size()];
    const Weighed weighed(text);
    for (const float value : weighed.values())
      ASSERT_TRUE(std::isfinite(value) && value >= 0) << text;
  }
}

}  // namespace
}  // namespace perch
