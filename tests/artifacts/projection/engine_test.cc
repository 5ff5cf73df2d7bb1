#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "artifacts/projection/engine/lines.h"
#include "artifacts/projection/engine/pool.h"
#include "artifacts/projection/engine/selection.h"
#include "tests/artifacts/projection/excerpt_faults.h"

namespace perch {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kFetch[] = "perch cat art_0123456789abcdefghjk";
// No other generated text has these letters.
constexpr absl::string_view kSecret = "Q7Z2Q9Z4Q8Z3Q6Z1Q5Z0Q7Z2Q9Z4Q8Z3Q6Z1Q5ZQ";

ExcerptRequest Request(size_t budget, std::string query = "") {
  return {.budget = budget, .failed = true, .query = std::move(query), .fetch_command = kFetch};
}

Excerpt Make(absl::string_view input, const ExcerptRequest& request) {
  StringContent content(input);
  return MakeExcerpt(content, request).value();
}

// The excerpt's text, once its promises are checked.
std::string Checked(absl::string_view input, const ExcerptRequest& request) {
  const Excerpt excerpt = Make(input, request);
  EXPECT_EQ(FaultOf(input, request, excerpt), "");
  return excerpt.text;
}

std::string Repeat(absl::string_view text, size_t times) {
  std::string repeated;
  while (times-- > 0) absl::StrAppend(&repeated, text);
  return repeated;
}

std::string Steps(int count, absl::string_view ending = "\n") {
  std::string steps;
  for (int i = 0; i < count; ++i)
    absl::StrAppend(&steps, "[info] built unit ", i, " in good order", ending);
  return steps;
}

std::string AnyText() {
  const std::vector<std::string> parts = {"\n",
                                          "\n",
                                          "\r\n",
                                          "\r",
                                          " ",
                                          "\t",
                                          "word ",
                                          "error: it broke\n",
                                          "\x1b[31m",
                                          "\x1b[0m",
                                          "\x1b",
                                          "\x1b]0;title\a",
                                          "\xc2\x9b",
                                          "é",
                                          "日本語",
                                          "😀",
                                          "{\"a\":[1,",
                                          "]}",
                                          "- k: v\n",
                                          "a.cc:1:2: x\n",
                                          "a,b,c\n",
                                          "diff --git a/x b/x\n@@ -1 +1 @@\n-a\n+b\n",
                                          "10%\r",
                                          Steps(3),
                                          std::string(1, '\0'),
                                          "\b",
                                          "_\bé"};
  std::string text;
  for (const std::string& part :
       *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(parts))) {
    text += Repeat(part, *rc::gen::weightedElement<size_t>({{40, 1}, {8, 7}, {3, 150}, {1, 1500}}));
  }
  return text;
}

ExcerptRequest AnyRequest(const std::string& query) {
  const size_t spare =
      *rc::gen::resize(100, rc::gen::inRange(0, *rc::gen::element(1, 200, 1000, 8000)));
  ExcerptRequest request = Request(MinExcerptBytes(kFetch) + spare, query);
  request.failed = *rc::gen::arbitrary<bool>();
  request.max_scanned_bytes = *rc::gen::element<uint64_t>(0, UINT64_MAX);
  return request;
}

TEST(ExcerptPropertyTest, SpansAndGapsAccountForTheInputWithinTheBudgetAndTheSameEachTime) {
  EXPECT_TRUE(rc::check([] {
    const std::string input = AnyText();
    const ExcerptRequest request =
        AnyRequest(*rc::gen::element<std::string>("", "broke", "本 word"));
    const Excerpt excerpt = Make(input, request);
    RC_ASSERT(FaultOf(input, request, excerpt) == "");
    RC_ASSERT(Make(input, request).text == excerpt.text);
  }));
}

TEST(ExcerptPropertyTest, NoPartOfACredentialSurvivesAnyBudget) {
  EXPECT_TRUE(rc::check([] {
    const std::string form = *rc::gen::element<std::string>(
        "sk-ant-#", "ghp_\x1b[1m#\x1b[0m#", "Authorization: Bearer #", R"(\"password\": \"# #\")",
        "https://me:#@host/", "API_KEY=" + Repeat("#", 200),
        "-----BEGIN PRIVATE KEY-----\r\n" + Repeat("#\r\n", 90) +
            "QZQZ\r\n-----END PRIVATE KEY-----");
    const std::string input =
        absl::StrCat(AnyText(), "\a error near ", absl::StrReplaceAll(form, {{"#", kSecret}}),
                     " here ", AnyText());
    const ExcerptRequest request =
        AnyRequest(*rc::gen::element<std::string>("", "near", "here", "Z4Q8", "QZQZ"));
    const Excerpt excerpt = Make(input, request);
    RC_ASSERT(FaultOf(input, request, excerpt) == "");
    RC_ASSERT(excerpt.text.find_first_of("QZ") == std::string::npos);
  }));
}

TEST(ExcerptTest, TextThatFitsOnceCleanedComesBackWhole) {
  EXPECT_EQ(Checked("", Request(100)), "");
  EXPECT_EQ(Checked(Repeat("\x1b[1;32mok\x1b[0m\r\n", 40), Request(120)), Repeat("ok\n", 40));
  const Excerpt masked = Make("TOKEN=" + Repeat(kSecret, 9), Request(100));
  EXPECT_EQ(masked.text, "TOKEN=[masked]");
  EXPECT_TRUE(masked.masked);
}

TEST(ExcerptTest, RefusesABudgetWithNoRoomForAMarker) {
  StringContent content("text");
  EXPECT_EQ(MakeExcerpt(content, Request(MinExcerptBytes(kFetch) - 1)).status().code(),
            absl::StatusCode::kInvalidArgument);
}

TEST(ExcerptTest, ACarriageReturnNeverJoinsTwoStates) {
  EXPECT_EQ(Checked("\r10%\r\x1b[K50%\r\r\ndone\r", Request(100)), "10%\n50%\ndone");
}

TEST(ExcerptTest, ShowsTheLastStateOfAProgressBar) {
  const std::string input =
      "start\n" + Repeat("fetching [==>   ]\r", 900) + "error: fetch stalled\n";
  EXPECT_THAT(Checked(input, Request(200)),
              AllOf(HasSubstr("]\nerror: fetch stalled\n"), HasSubstr("--bytes")));
}

TEST(ExcerptTest, FindsAnErrorAmongProgressUpdatesAndKeepsOneUpdateOfEachBar) {
  std::string bar;
  for (int i = 0; i < 100; ++i)
    absl::StrAppend(&bar, "\r\x1b[Kfetching ", i, "% |", Repeat("█", i / 9), "|");
  for (const absl::string_view ending : {"", "\nbye\n"}) {
    const std::string text =
        Checked(absl::StrCat(bar, "\rERROR: bad checksum", bar, ending), Request(1024));

    EXPECT_THAT(text, AllOf(HasSubstr("\nERROR: bad checksum\n"), HasSubstr("fetching 99%"),
                            Not(HasSubstr("fetching 98%"))));
  }
}

TEST(ExcerptTest, RanksAndCutsLinesThatEndInACarriageReturnOrNul) {
  for (const std::string& ending : {std::string("\r"), std::string(1, '\0')}) {
    // The larger count takes more than one window.
    for (const int count : {900, 70000}) {
      const std::string input =
          Steps(count, ending) + "no quorum, so stepping down" + ending + Steps(count, ending);

      const Excerpt excerpt = Make(input, Request(1024));

      EXPECT_EQ(FaultOf(input, Request(1024), excerpt), "");
      EXPECT_THAT(excerpt.text, HasSubstr("\nno quorum, so stepping down\n"));
      for (const Span& span : excerpt.shown) EXPECT_EQ(input[span.end - 1], ending[0]);
    }
  }
}

TEST(ExcerptTest, NulsAndBackspacesNeverFuseText) {
  using std::string_literals::operator""s;
  EXPECT_EQ(Checked("a.c\0b\0\0lib/c.h\0"s, Request(100)), "a.c\nb\nlib/c.h");
  EXPECT_EQ(Checked("N\bNÉ\bÉ _\bo_\bf\bf x\b_ a_\b_b", Request(100)), "NÉ of x a_b");
  EXPECT_EQ(Checked("10%\b\b\b20%", Request(100)), "10%\n20%");
}

TEST(ExcerptTest, MasksACredentialInWideOrOverstruckText) {
  std::string wide;
  std::string bold;
  for (const char c : absl::StrCat("TOKEN=", kSecret)) {
    wide += {c, '\0'};
    bold += {c, '\b', c};
  }
  EXPECT_EQ(Checked(wide, Request(100)), "TOKEN=[masked]");
  EXPECT_EQ(Checked(bold, Request(100)), "TOKEN=[masked]");
}

TEST(ExcerptTest, ShowsTheFirstErrorFirstAndNoContextWithoutItsError) {
  std::string input = "a.cc:7:10: error: no match for 'operator<<' (operand types are " +
                      Repeat("long ", 12) + "names)\n";
  for (const std::string name : {"sort", "find", "copy", "fill", "swap", "move"}) {
    absl::StrAppend(&input, Repeat("/usr/include/c++/12/ostream:108:7: note: candidate\n", 9),
                    "a.cc:", name[1] - 'a' + 10, ":3:   required from here\n/usr/include/c++/12/",
                    name, ".h:19:5: error: cannot ", name, Repeat(" these", 15), "\n");
  }
  for (const size_t budget : {300, 400, 500, 700}) {
    const std::string text = Checked(input, Request(budget));

    EXPECT_THAT(text, AllOf(HasSubstr("a.cc:7:10: error"), Not(HasSubstr("from here\n[…"))));
  }
}

TEST(ExcerptTest, ShowsNoPlaceWithoutItsWarning) {
  std::string input = "error[E0382]: borrow of moved value\n --> e.rs:1:1\n\n";
  for (int i = 2; i < 90; ++i) {
    absl::StrAppend(&input, "warning: unused variable: `u", i, "`\n --> e.rs:", i, ":5\n  |\n", i,
                    " | let u", i, "=1;\n  |     ^^ help: if this is intentional, prefix it\n\n");
  }
  EXPECT_THAT(Checked(input, Request(4096)), AllOf(HasSubstr("E0382"), Not(HasSubstr("]\n --> "))));
}

TEST(ExcerptTest, FindsAColouredErrorAmongCrlfLines) {
  const std::string input =
      Steps(900, "\r\n") + "\x1b[31merror\x1b[0m: disk is full\r\n" + Steps(900, "\r\n");
  EXPECT_THAT(Checked(input, Request(1024)),
              AllOf(HasSubstr("\nerror: disk is full\n"), Not(HasSubstr("--bytes"))));
}

TEST(ExcerptTest, CutsALongLineBetweenCharactersAroundItsError) {
  const std::string input =
      Repeat("正常に処理", 5000) + "error:接続できません" + Repeat("正常に処理", 5000);
  EXPECT_THAT(Checked(input, Request(1024)), HasSubstr("error:接続できません"));
}

TEST(ExcerptTest, SpendsMostOfAnyBudget) {
  for (const std::string& input : {Steps(40000), Repeat("x", 1500000), Repeat("\n", 1500000)}) {
    for (const size_t budget : {1024, 4096, 1 << 20}) {
      EXPECT_GT(Checked(input, Request(budget)).size(), budget * 0.85) << input.substr(0, 9);
    }
  }
}

TEST(ExcerptTest, NumbersLinesAcrossWindows) {
  const std::string input = Steps(150000) + "fatal error: the middle gave way\n" + Steps(150000);
  ASSERT_GT(input.size(), 2 * kWindowBytes);
  EXPECT_THAT(Checked(input, Request(4096)), HasSubstr("the middle gave way"));
}

TEST(ExcerptTest, MarksTheMiddleThatItDidNotScanAsAGap) {
  const std::string input = Steps(20000) + "error: unseen\n" + Steps(20000) + "error: seen\n";
  ExcerptRequest request = Request(4096);
  request.max_scanned_bytes = 100000;
  EXPECT_THAT(Checked(input, request), AllOf(HasSubstr("error: seen"), Not(HasSubstr("unseen"))));
}

TEST(QueryTest, TheRareWordBringsItsLineAndNeighbours) {
  const std::string input =
      Steps(2000) + "before it\nthe Walrus unit moved\nafter it\n" + Steps(2000);
  EXPECT_THAT(Checked(input, Request(600, "which unit is the walrus?")),
              HasSubstr("before it\nthe Walrus unit moved\nafter it\n"));
}

TEST(QueryTest, FindsOneRecordInMinifiedJson) {
  std::string input = "[";
  for (int id = 0; id < 9000; ++id) absl::StrAppend(&input, R"({"id":)", id, R"(,"size":"s"},)");
  input.back() = ']';
  EXPECT_THAT(Checked(input, Request(1024, "4321")), HasSubstr(R"({"id":4321,"size":"s"})"));
}

TEST(LinesTest, ALineIsWhatATerminalWouldBeLeftShowing) {
  std::string storage;
  std::vector<Line> lines;
  const absl::string_view raw = "2026-01-02T03:04:05.6Z a\r\n1%\r\x1b[31m9%\r\nred\x1b[0m\nplain";
  SplitLines(raw, storage, lines);
  ASSERT_EQ(lines.size(), 4);
  EXPECT_EQ(lines[0].body, "a");
  EXPECT_EQ(lines[1].text, "9%");
  EXPECT_EQ(LastStateBegin(raw, lines[1]), lines[1].begin + 3);
  EXPECT_TRUE(lines[1].red && lines[2].red && !lines[3].red);
  EXPECT_EQ(lines[3].end, raw.size());
}

TEST(LinesTest, ACounterThatIsBlankedOutIsNoLineButAMessageIs) {
  std::string storage;
  std::vector<Line> lines;
  SplitLines("TEST 1/9 a\r    \rTEST 2/9 b\r    \rdisk full\r    \rdone\nend\n", storage, lines);
  ASSERT_EQ(lines.size(), 3);
  EXPECT_EQ(lines[0].text, "disk full");
  EXPECT_EQ(lines[1].text, "done");
}

TEST(PoolTest, OnlyTheBestShowingOfALineKeepsItsValue) {
  Pool pool(4096);
  for (const float value : {0.5F, 1.0F, 0.9F})
    pool.Add({.value = value, .size = 10, .identity = 7});
  const std::vector<Candidate> candidates = std::move(pool).Finish();
  ASSERT_EQ(candidates.size(), 3);
  EXPECT_EQ(candidates[0].value, 1.0F);
  EXPECT_LT(candidates[1].value, 0.2F);
}

TEST(PoolTest, KeepsTheFirstOfTwoCopiesUnlessTheSecondIsClearlyBetter) {
  const auto kept = [](float second_value) {
    Pool pool(1024);
    pool.Add({.begin = 0, .end = 10, .value = 1, .size = 10, .identity = 7});
    pool.Add({.begin = 50, .end = 60, .value = second_value, .size = 10, .identity = 7});
    return std::move(pool).Finish().front();
  };

  EXPECT_EQ(kept(1.25F).begin, 0);
  EXPECT_EQ(kept(1.25F).value, 1.25F);
  EXPECT_EQ(kept(2).begin, 50);
}

TEST(SelectionTest, ABridgedRunBeatsScatteredLinesThatAreEachWorthMore) {
  std::string input;
  for (int i = 1; i <= 200; ++i) absl::StrAppend(&input, "line ", 1000 + i, "\n");
  StringContent content(input);
  Survey survey{.milestones = {0}, .lines = 200};
  const auto offer = [&survey](uint64_t line, float value) {
    survey.candidates.push_back({.begin = line * 10 - 10, .end = line * 10, .value = value});
  };
  for (const int line : {10, 30, 50, 70}) offer(line, 1.2F);
  for (const int line : {101, 102, 103, 105, 106, 107, 108}) offer(line, 1);
  const Material material = LoadMaterial(content, survey, 160).value();
  const std::string fetch = kFetch;
  Layout layout(material, fetch);

  Select(material, 160, layout);

  EXPECT_EQ(layout.Render().text, absl::StrCat("[… ", kFetch, " --lines 1-100]\n",
                                               input.substr(1000, 80), "[… --lines 109-200]\n"));
}

}  // namespace
}  // namespace perch
