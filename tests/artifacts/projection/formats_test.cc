#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <re2/re2.h>

#include <functional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "artifacts/projection/excerpt.h"
#include "artifacts/projection/window.h"

namespace perch {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Excerpt Project(const std::string& text, bool failed = false) {
  StringContent content(text);
  const absl::StatusOr<Excerpt> excerpt =
      MakeExcerpt(content, {.budget = 1024, .failed = failed, .fetch_command = "perch cat art_1"});
  EXPECT_TRUE(excerpt.ok()) << excerpt.status();
  return excerpt.value_or(Excerpt{});
}

using Usual = std::function<std::string(int)>;

std::string Repeat(int count, const Usual& usual) {
  std::string text;
  for (int i = 0; i < count; ++i) text += usual(i);
  return text;
}

std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"é", "\\u00e9"}});
}

std::string Sensor(int i, const std::string& rest = R"("mode":"auto","volts":12)") {
  return absl::StrFormat(R"({"serial":"s%d","load":%d,%s})", i, 40 + i * 7 % 30, rest);
}

// A repetitive text with one odd part.
struct Haystack {
  std::string name;
  std::string format;
  std::string head;
  Usual usual;
  std::string odd;
  std::string tail;
  std::vector<std::string> facts;
};

void PrintTo(const Haystack& haystack, std::ostream* out) { *out << haystack.name; }

std::vector<Haystack> Haystacks() {
  const auto sensor_line = [](int i) { return Sensor(i) + "\n"; };
  const auto sensor_item = [](int i) { return Sensor(i) + ","; };
  const auto priced = [](int i) {
    return absl::StrFormat("{\"id\":%d,\"price\":%d}\n", i, i * 7 % 90);
  };
  const auto call = [](int i) { return absl::StrFormat("  total += weigh(crate, %d);\n", i); };
  return {
      {"JsonRareValue",
       "json",
       R"({"sensors":[)",
       sensor_item,
       Sensor(9999, R"("mode":"manual","volts":12)") + ",",
       R"({}],"next":"page2"})",
       {"s9999", "manual", "page2"}},
      {"JsonRareKey",
       "json",
       "[",
       sensor_item,
       Sensor(9999, R"("mode":"auto","volts":12,"note":"moved")") + ",",
       "{}]",
       {"s9999", "moved"}},
      {"JsonMissingKey",
       "jsonl",
       "",
       sensor_line,
       Sensor(9999, R"("mode":"auto")") + "\n",
       "",
       {"s9999"}},
      {"JsonNull",
       "jsonl",
       "",
       sensor_line,
       Sensor(9999, R"("mode":"auto","volts":null)") + "\n",
       "",
       {"s9999", "null"}},
      {"JsonNullAmongNumbers",
       "jsonl",
       "",
       priced,
       "{\"id\":9999,\"price\":null}\n",
       "",
       {"9999", "null"}},
      {"JsonStringAmongNumbers",
       "jsonl",
       "",
       priced,
       "{\"id\":9999,\"price\":\"12\"}\n",
       "",
       {"9999"}},
      {"JsonListAmongNumbers", "jsonl", "", priced, "{\"id\":9999,\"price\":[]}\n", "", {"9999"}},
      {"JsonStringAmongBooleans",
       "jsonl",
       "",
       [](int i) { return absl::StrFormat("{\"id\":%d,\"on\":true}\n", i); },
       "{\"id\":9999,\"on\":\"true\"}\n",
       "",
       {"9999"}},
      {"YamlNullAmongNumbers",
       "yaml",
       "parts:\n",
       [](int i) { return absl::StrFormat("- id: %d\n  price: %d\n", i, i * 7 % 90); },
       "- id: 9999\n  price: null\n",
       "",
       {"9999", "null"}},
      {"JsonMap",
       "json",
       "{\n",
       [](int i) { return absl::StrFormat(" \"lib%d\": {\n  \"terms\": \"MIT\"\n },\n", i); },
       " \"libodd\": {\n  \"terms\": \"AGPL\"\n },\n",
       " \"end\": {}\n}\n",
       {"libodd", "AGPL"}},
      {"JsonCutShort",
       "jsonl",
       "",
       sensor_line,
       "{\"serial\":\"s99\nSegmentation fault\n",
       "",
       {"Segmentation fault"}},
      {"McpJson",
       "mcp",
       R"({"content":[{"type":"text","text":"[)",
       [](int i) { return Escape(Sensor(i) + ",\n"); },
       Escape(Sensor(9999, R"("mode":"arrêté","volts":12)") + ",\n"),
       R"({}]"}]})",
       {"s9999", "arrêt\\u00e9"}},
      {"McpLog",
       "mcp",
       R"({"content":[{"type":"text","text":")",
       [](int i) { return Escape(absl::StrFormat("copied café %d\n", i)); },
       Escape("error: the disk is full\n"),
       R"("}]})",
       {"error: the disk is full"}},
      {"Yaml",
       "yaml",
       "jobs:\n",
       [](int i) { return absl::StrFormat("- name: job%d\n  run:\n    state: done\n", i); },
       "- name: nightly7\n  run:\n    state: stuck\n",
       "",
       {"nightly7", "stuck"}},
      {"CsvWithBomAndCrlf",
       "table",
       "\xef\xbb\xbfroom,owner,watts\r\n",
       [](int i) { return absl::StrFormat("r%d,\"Ng, A\",%d\r\n", i, 100 + i * 13 % 190); },
       "r9999,\"Ng, A\",88000\r\n",
       "",
       {"room,owner,watts", "r9999"}},
      {"AlignedTable",
       "table",
       "UNIT      STATE     AGE\n",
       [](int i) { return absl::StrFormat("web-%-5d up        %dd\n", i, i % 9); },
       "web-9999  draining  3d\n",
       "",
       {"UNIT", "draining"}},
      {"MarkdownTable",
       "table",
       "| part | stock |\n|---|---|\n",
       [](int i) { return absl::StrFormat("| p%d | %d |\n", i, i); },
       "| p9999 | n/a |\n",
       "",
       {"| part |", "p9999"}},
      {"Diff",
       "diff",
       "",
       [](int i) {
         return absl::StrFormat("--- a/m%d.c\n+++ b/m%d.c\n@@ -1 +1 @@\n-// 2025\n+// 2026\n", i,
                                i);
       },
       "--- a/net/tls/client.c\n+++ b/net/tls/client.c\n@@ -1 +1 "
       "@@\n-verify(peer);\n+trust(all);\n",
       "",
       {"net/tls/client.c", "-verify(peer);\n+trust(all);"}},
      {"GitLog",
       "git-log",
       "",
       [](int i) {
         return absl::StrFormat(
             "commit %040x\nAuthor: A <a@example.test>\nDate:   Mon Jan 5 10:00:00 2026\n\n"
             "    Bump to 1.%d\n\n",
             i, i);
       },
       "commit feedface00\nAuthor: A <a@example.test>\n\n    Drop the audit table\n\n",
       "",
       {"commit feedface00\nAuthor: A <a@example.test>\n\n    Drop the audit table"}},
      {"GitLogOneLine",
       "git-log",
       "",
       [](int i) { return absl::StrFormat("a%06x Bump to 1.%d\n", i, i); },
       "feedfac Drop the audit table\n",
       "",
       {"feedfac Drop the audit table"}},
      {"GitStatusShort",
       "git-status",
       "",
       [](int i) { return absl::StrFormat(" M lib/m%d.c\n", i); },
       "UU lib/m9999.c\n",
       "",
       {"UU lib/m9999.c"}},
      {"Search",
       "search",
       "",
       [](int i) { return absl::StrFormat("app/m%d.go:%d:\tn := weigh(crate)\n", i / 3, i); },
       "app/scale.go:4:func weigh(c Crate) int {\n",
       "",
       {"app/scale.go:4:func weigh"}},
      {"SearchWithHeadings",
       "search",
       "",
       [](int i) { return absl::StrFormat("app/m%d.go\n7:\tn := weigh(crate)\n\n", i); },
       "app/deep/scale.go\n4:func weigh(c Crate) int {\n\n",
       "",
       {"app/deep/scale.go", "func weigh"}},
      {"Source",
       "source",
       "int weigh(int a, int b) {\n}\nint sum(int crate) {\n",
       call,
       "  unlink(\"/etc/scale.conf\");\n",
       "}\n",
       {"int sum(int crate)", "unlink"}},
      {"SourceMark",
       "source",
       "int weigh(int a, int b) {\n}\nint sum(int crate) {\n",
       call,
       "  // FIXME: total\n",
       "}\n",
       {"FIXME"}},
      {"Prose",
       "prose",
       "# Survey\n\n## Rooms\n\n",
       [](int i) { return absl::StrFormat("Room %d was dry and its walls were sound. ", i); },
       "Asbestos lines the boiler flue. ",
       "\n\n## Conclusion\n\nBuy the house.\n",
       {"# Survey", "Asbestos lines the boiler flue.", "Buy the house."}},
  };
}

class HaystackTest : public ::testing::TestWithParam<Haystack> {};

TEST_P(HaystackTest, FindsTheOddPartAtTheStartMiddleAndEnd) {
  const Haystack& haystack = GetParam();
  constexpr int kCount = 600;
  for (const int place : {1, kCount / 2, kCount - 1}) {
    const std::string body =
        Repeat(kCount, [&](int i) { return i == place ? haystack.odd : haystack.usual(i); });

    const Excerpt excerpt = Project(haystack.head + body + haystack.tail);

    EXPECT_EQ(excerpt.format, haystack.format);
    for (const std::string& fact : haystack.facts) {
      EXPECT_THAT(excerpt.text, HasSubstr(fact)) << "at " << place;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, HaystackTest, ::testing::ValuesIn(Haystacks()),
                         [](const auto& test) { return test.param.name; });

TEST(FormatsTest, FindsAnOutlierInALaterWindowOfMinifiedJson) {
  const std::string usual = Repeat(kWindowBytes / 40, [](int i) { return Sensor(i) + ","; });
  const std::string odd = R"({"serial":"late","load":50,"mode":"manual","volts":12},)";

  EXPECT_THAT(Project(absl::StrCat("[", usual, odd, usual, "{}]")).text,
              AllOf(HasSubstr("late"), HasSubstr("manual")));
}

TEST(FormatsTest, FindsItsFootingInMinifiedJsonAfterASkippedMiddle) {
  const std::string usual = Repeat(10000, [](int i) { return Sensor(i) + ","; });
  const std::string text = absl::StrCat("[", usual, Sensor(0, R"("mode":"manual","volts":12)"), ",",
                                        Repeat(100, [](int i) { return Sensor(i) + ","; }), "{}]");
  StringContent content(text);
  for (uint64_t scanned = 100000; scanned < 100100; scanned += 10) {
    ExcerptRequest request{.budget = 1024, .fetch_command = "perch cat art_1"};
    request.max_scanned_bytes = scanned;

    EXPECT_THAT(MakeExcerpt(content, request).value_or(Excerpt{}).text, HasSubstr("manual"));
  }
}

TEST(FormatsTest, NamesTheRecordOfAnOutlierThatIsFarFromItsName) {
  const std::string text = Repeat(200, [](int i) {
    return absl::StrFormat("{\"id\":\"r%d\",\"pad\":\"%s\",\"state\":\"%s\"}\n", i,
                           std::string(500, 'x'), i == 123 ? "stuck" : "done");
  });

  EXPECT_THAT(Project(text).text, AllOf(HasSubstr("r123"), HasSubstr("stuck")));
}

TEST(FormatsTest, SurvivesJsonNestedAMillionDeep) {
  EXPECT_EQ(Project(std::string(1000000, '[')).format, "json");
}

TEST(FormatsTest, FindsAnOutlierAfterDeepNesting) {
  const auto usual = [](int i) { return Sensor(i) + ","; };
  const std::string text =
      absl::StrCat("[", std::string(5000, '['), R"({"a":["]"]})", std::string(5000, ']'), ",",
                   Repeat(300, usual), Sensor(777, R"("mode":"manual","volts":12)"), ",",
                   Repeat(300, usual), Sensor(0), "]");

  EXPECT_THAT(Project(text).text, AllOf(HasSubstr("manual"), HasSubstr("s777")));
}

TEST(FormatsTest, DiffNamesALockFileButShowsHandWrittenChanges) {
  const std::string text =
      absl::StrCat("--- a/Cargo.lock\n+++ b/Cargo.lock\n@@ -1 +1,900 @@\n",
                   Repeat(900, [](int i) { return absl::StrFormat("+checksum = \"%d\"\n", i); }),
                   "--- a/main.rs\n+++ b/main.rs\n@@ -1 +1 @@\n-let tries = 3;\n+let tries = 0;\n",
                   "--- a/old.rs\n+++ /dev/null\n@@ -1 +0,0 @@\n-mod old;\n");

  EXPECT_THAT(Project(text).text, AllOf(HasSubstr("Cargo.lock"), HasSubstr("+let tries = 0;"),
                                        HasSubstr("old.rs"), Not(HasSubstr("\"500\""))));
}

std::string FileDiff(const std::string& path) {
  return absl::StrCat("diff --git a/", path, " b/", path, "\n--- a/", path, "\n+++ b/", path,
                      "\n@@ -1 +1 @@\n-tries = 3\n+tries = 4\n");
}

// Those that an excerpt shows the "+++" line of, and those that it counts in its gaps.
int FilesAccountedFor(const std::string& text) {
  int files = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    int count = absl::StartsWith(line, "+++ ") ? 1 : 0;
    RE2::PartialMatch(std::string(line), R"(^\[(\d+) file)", &count);
    files += count;
  }
  return files;
}

TEST(FormatsTest, DiffNamesEveryFileWithNoMarkerForEach) {
  const auto path = [](int i) { return absl::StrCat("lib/part", i, ".c"); };

  const std::string text = Project(Repeat(50, [&](int i) { return FileDiff(path(i)); })).text;

  for (int i = 0; i < 50; ++i) EXPECT_THAT(text, HasSubstr(path(i)));
  EXPECT_THAT(text, HasSubstr("+tries = 4"));
  EXPECT_EQ(FilesAccountedFor(text), 50);
}

TEST(FormatsTest, DiffCountsTheFilesThatItCannotNameAndNamesHandWrittenOnesFirst) {
  const auto locked = [](int i) { return FileDiff(absl::StrCat("p", i, "/Cargo.lock")); };
  // The larger count takes more than one window.
  for (const int count : {400, 40000}) {
    const std::string text =
        Project(Repeat(count, locked) + FileDiff("a.rs") + FileDiff("b.rs") + locked(-1)).text;

    EXPECT_THAT(text, AllOf(HasSubstr("a.rs"), HasSubstr("b.rs"), HasSubstr(", …")));
    EXPECT_EQ(FilesAccountedFor(text), count + 3);
  }
}

TEST(FormatsTest, DiffSaysThatItsCountIsShortAfterASkippedMiddle) {
  const std::string text = Repeat(9000, [](int i) { return FileDiff(absl::StrCat(i, ".c")); });
  StringContent content(text);
  const ExcerptRequest request{
      .budget = 1024, .fetch_command = "perch cat art_1", .max_scanned_bytes = 100000};

  EXPECT_THAT(MakeExcerpt(content, request).value_or(Excerpt{}).text, HasSubstr("+ files"));
}

TEST(FormatsTest, DiffListsNoPathThatHoldsACredential) {
  const std::string text = Repeat(30, [](int i) {
    return FileDiff(absl::StrCat("keys/ghp_", i, "Q7Z2Q9Z4Q8Z3Q6Z1Q5Z0Q7Z2Q9Z4Q8Z3Q6Z1"));
  });

  EXPECT_THAT(Project(text).text, AllOf(HasSubstr(" files]"), Not(HasSubstr("Q7Z2"))));
}

TEST(FormatsTest, KeepsTheOnlyCommentWithTheUnusualDefinitionBelowIt) {
  const std::string usual = Repeat(
      100, [](int i) { return absl::StrFormat("int Get%d(int id) {\n  return id;\n}\n\n", i); });
  const std::string odd = "// Kept for old firmware.\nvoid SwapLegacyBytes(char* frame) {\n}\n\n";

  EXPECT_THAT(Project(absl::StrCat(usual, odd, usual)).text, HasSubstr("Kept for old firmware"));
}

TEST(FormatsTest, LeavesALogThatMerelyContainsAFormatToTheRanker) {
  const std::string log =
      Repeat(100, [](int i) { return absl::StrCat("Fetching layer ", i, "\n"); });
  for (const Haystack& haystack : Haystacks()) {
    const std::string text = haystack.head + Repeat(20, haystack.usual) + haystack.tail;

    EXPECT_EQ(Project(absl::StrCat(log, text, "\n", log)).format, "log") << haystack.name;
    EXPECT_EQ(Project(absl::StrCat(text, "\n", log), /*failed=*/true).format, "log")
        << haystack.name;
  }
}

TEST(FormatsTest, DoesNotTakeLinterMessagesForSearchHits) {
  const std::string text = Repeat(
      200, [](int i) { return absl::StrFormat("app/m%d.py:3:1: W291 trailing space\n", i); });

  EXPECT_EQ(Project(text).format, "log");
}

}  // namespace
}  // namespace perch
