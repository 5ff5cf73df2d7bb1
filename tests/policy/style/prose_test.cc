#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "policy/style/filler.h"
#include "policy/style/memory_file.h"

namespace perch {
namespace {

using ::testing::HasSubstr;

TEST(FillerTest, DropsPaddingAndForDescriptionsArticlesToo) {
  EXPECT_EQ(DropFiller("Sure! Basically, the cache is really stale. You should just clear it."),
            "the cache is stale. You should clear it.");
  EXPECT_EQ(ShortenDescription("Please note that it returns a list of the files."),
            "it returns list of files.");
}

TEST(FillerTest, KeepsWordsThatCarryMeaning) {
  for (const char* text : {"Make sure just-in-time builds work.",
                           "It is not really safe, and isn't just slow.",
                           "Run just one test.",
                           "Just the cache may go.",
                           "Basically all tests pass.",
                           "They are essentially identical.",
                           "Levels: verbose, very verbose.",
                           "Safe? Certainly not.",
                           "Escalate only really large incidents.",
                           "Skip files you just edited.",
                           "Run please build.",
                           "Use a few workers if a is null.",
                           "The Hague is VERY far.",
                           "Say \"the really\nvery end\" or 'the very end'.",
                           "Run `echo the\nreally end` now.",
                           "See [the very page][the ref].",
                           "```\nthe really end\n~~~\nthe very end\n```\n",
                           "    the really end",
                           "> the really end",
                           "error: the file is really gone",
                           "really",
                           "Pass --mode very fast.",
                           "Das kommt an dich.",
                           "これは really the 終わり",
                           "[3 lines left out: --lines 2-4]\nprint the really end\n```"}) {
    EXPECT_EQ(DropFiller(text), text);
    EXPECT_EQ(ShortenDescription(text), text);
  }
}

size_t Occurrences(absl::string_view text, absl::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

bool IsSubsequence(absl::string_view part, absl::string_view text) {
  for (const char byte : text) {
    if (!part.empty() && part[0] == byte) part.remove_prefix(1);
  }
  return part.empty();
}

const std::vector<std::string> kPrecious = {
    "`the very code`", "\"the very quote\"", "https://example.com/the/very",
    "src/the/very.cc", "the_very_name",      "v1.2.3",
    "never",           "not really",         "make sure",
    "just-in-time"};

std::string RandomText(std::mt19937& random, const std::vector<std::string>& extra) {
  std::vector<std::string> words = {"the",   "The",    "a",    "really", "very",  "just",
                                    "Sure,", "Please", "use",  "you",    "cache", "done.",
                                    "naïve", "\n",     "\r\n", "\n\n"};
  words.insert(words.end(), kPrecious.begin(), kPrecious.end());
  words.insert(words.end(), extra.begin(), extra.end());
  std::string text;
  for (size_t left = random() % 40; left > 0; --left) {
    text += words[random() % words.size()];
    if (text.back() != '\n') text += ' ';
  }
  return text;
}

TEST(FillerTest, OnlyDeletesAndNeverWhatIsPrecious) {
  std::mt19937 random(1);
  int shortened = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string text = RandomText(random, {});
    for (const auto shorten : {DropFiller, ShortenDescription, ShortenParagraph}) {
      const std::string result = shorten(text);
      ASSERT_TRUE(IsSubsequence(result, text) && IsValidUtf8(result)) << text;
      ASSERT_EQ(result.empty(), text.empty()) << text;
      ASSERT_EQ(Occurrences(result, "\r\n"), Occurrences(text, "\r\n")) << text;
      for (const std::string& part : kPrecious) {
        ASSERT_EQ(Occurrences(result, part), Occurrences(text, part)) << text;
      }
      ASSERT_EQ(shorten(text + "한"), text + "한");
      shortened += result == text ? 0 : 1;
    }
  }
  EXPECT_GT(shortened, 2000);
}

TEST(FillerTest, TakesAnyBytes) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = RandomText(random, {"```", "`", "\"", "[", "\\", "“"});
    for (char& byte : text) byte = random() % 16 == 0 ? static_cast<char>(random()) : byte;
    ASSERT_TRUE(IsSubsequence(DropFiller(text), text));
    ASSERT_TRUE(IsSubsequence(ShortenDescription(text), text));
  }
}

// Each @ stands where a word can go.
constexpr char kMemory[] = R"(---
title: the very start
---
# The really big heading

Run @tests with `make the test` in src/app, and make sure they do not fail.
Set maxRetries in @client to use v2.4.1, per https://example.com/docs
or [the guide](guide.md "the title").

- Keep @list.

    Keep @nested paragraph.

```sh
echo the very end
```

    the indented code

| the key | the very value |
| --- | --- |

<p>the very block</p>

Press <kbd>the very key</kbd> now.

> the very quotation
and the lazy line

The very setext
---

[the unused]: other.md
)";

std::string Memory(absl::string_view filler) {
  return absl::StrReplaceAll(kMemory, {{"@", filler}});
}

TEST(MemoryFileTest, ShortensOnlyParagraphsWhateverTheLineEnds) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    const auto saved = [end](const std::string& text) {
      return "\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", end}});
    };
    EXPECT_EQ(CompressMarkdown(saved(Memory("the really "))).value(), saved(Memory("")));
  }
  EXPECT_EQ(CompressMarkdown(Memory("the ") + "\n漢字").value(), Memory("the ") + "\n漢字");
  EXPECT_EQ(CompressMarkdown("").value(), "");
}

TEST(MemoryFileTest, RefusesEachKindOfLoss) {
  const std::array<const char*, 3> losses[] = {{"echo the", "echo", "code blocks"},
                                               {"```sh", "```", "code blocks"},
                                               {"the indented", "indented", "code blocks"},
                                               {"make the test", "make test", "inline code"},
                                               {"com/docs", "com", "URLs"},
                                               {"(guide.md", "(other.md", "URLs"},
                                               {" in src/app", "", "paths"},
                                               {"maxRetries", "maxretries", "identifiers"},
                                               {"v2.4.1", "v2.4", "versions"},
                                               {"really big", "big", "headings"},
                                               {"# The", "## The", "headings"},
                                               {"do not", "do", "negations"},
                                               {"make sure", "make", "fixed phrases"},
                                               {"very start", "start", "front matter"},
                                               {"very value", "value", "tables"},
                                               {"very block", "block", "HTML"},
                                               {"[the unused]", "[unused]", "link definitions"},
                                               {"now.\n", "now.\r\n", "line ends"},
                                               {"- Keep", "Keep", "structure"}};
  for (const auto& [from, to, kind] : losses) {
    const absl::Status status =
        CheckSurvival(Memory(""), absl::StrReplaceAll(Memory(""), {{from, to}}));
    EXPECT_THAT(status.ToString(), HasSubstr(kind)) << from;
  }
}

TEST(MemoryFileTest, RandomMarkdownPassesTheGuardAndSettlesInOnePass) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 1000; ++trial) {
    const std::string text = RandomText(
        random, {"\n-", "\n1.", "\n#", "\n>", "\n```\n", "\n---\n", "|", "**bold**", "<b>", "\r"});
    const absl::StatusOr<std::string> once = CompressMarkdown(text);
    ASSERT_TRUE(once.ok()) << once.status() << "\n" << text;
    ASSERT_TRUE(IsSubsequence(*once, text)) << text;
    ASSERT_EQ(CompressMarkdown(*once).value(), *once) << text;
  }
}

}  // namespace
}  // namespace perch
