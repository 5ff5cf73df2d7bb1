#include "artifacts/projection/projection.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "artifacts/projection/masked_text.h"
#include "base/text.h"
#include "tests/artifacts/temporary_store.h"

namespace perch {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

// Nothing but Compressible::Check can hand content to a compressor.
static_assert(!std::is_constructible_v<Compressible<ArtifactReader>, ArtifactReader&>);

class CountingCompressor final : public Compressor {
 public:
  Answer Compress(const Compressible<ArtifactReader>&) const override {
    ++calls;
    return {"short"};
  }
  mutable int calls = 0;
};

v1::Projection ProjectText(const std::string& content, size_t budget, v1::ContentKind kind = {},
                           const Compressor* compressor = nullptr) {
  static TemporaryStore store;
  ArtifactReader reader = store.Put(content, kind);
  return Project(reader, {.budget = budget, .compressor = compressor}).value();
}

std::string Log() {
  std::string log;
  for (int line = 0; line < 1000; ++line) log += "line " + std::to_string(line) + "\n";
  return log;
}

TEST(FidelityTest, OnlyPlainTextOverItsBudgetReachesACompressor) {
  const CountingCompressor compressor;
  const auto fidelity = [&compressor](const std::string& content, int kind = 0) {
    return ProjectText(content, 500, static_cast<v1::ContentKind>(kind), &compressor).fidelity();
  };
  for (const int kind : {1, 2, 3, 77})
    EXPECT_EQ(fidelity(Log(), kind), v1::FIDELITY_EXACT_REQUIRED);
  EXPECT_EQ(fidelity(Log() + "\xff"), v1::FIDELITY_EXACT_REQUIRED);
  EXPECT_EQ(fidelity(std::string(5000, '\0')), v1::FIDELITY_UNSUPPORTED);
  EXPECT_EQ(fidelity("small"), v1::FIDELITY_BYPASS);
  EXPECT_EQ(compressor.calls, 0);
  EXPECT_EQ(fidelity(Log()), v1::FIDELITY_COMPRESSIBLE);
  EXPECT_EQ(compressor.calls, 1);
}

TEST(FidelityTest, ExactContentIsWholeAndUnalteredOrByRef) {
  const std::string coloured = "\x1b[31mred\x1b[0m\r\n";
  EXPECT_EQ(ProjectText(coloured, 500, v1::CONTENT_KIND_EXACT).text(), coloured);
  const std::string by_ref = ProjectText(Log(), 500, v1::CONTENT_KIND_MEMORY).text();
  EXPECT_THAT(by_ref, HasSubstr("[exact, 8890 bytes: perch cat art_"));
  EXPECT_THAT(by_ref, Not(HasSubstr("line")));
}

TEST(FidelityTest, ExactContentWithACredentialIsByRef) {
  const std::string key = "sk-ant-made-up-0123456789abcdefghij";
  for (const std::string before : {"", "\x1b[1m", "50%\r\x1b[1m", "\x1b]8;;", "caf\xe9"}) {
    EXPECT_THAT(ProjectText(before + key, 500, v1::CONTENT_KIND_EXACT).text(),
                HasSubstr("holds a credential"));
    const v1::Projection invalid = ProjectText(before + key + " \xff", 500);
    EXPECT_EQ(invalid.exact_bytes(), "");
    if (before != "\x1b]8;;") {
      EXPECT_THAT(invalid.text(), Not(HasSubstr("made-up")));
    }
  }
}

TEST(FidelityTest, AnInvalidByteDoesNotSplitACredential) {
  EXPECT_THAT(ProjectText(Log() + "password=Zq8v\xe9Made1Up\n", 300).text(),
              EndsWith("password=[masked]\n"));
}

TEST(MaskedTextTest, NoRangeShowsPartOfACredentialOrOfACharacter) {
  const std::string bytes = "日本 \x1b[1mPASSWORD=qqq\x1b[0mqqq 語";
  const MaskedText text(bytes);
  EXPECT_EQ(text.ShowAll().text, "日本 PASSWORD=[masked] 語");
  for (size_t begin = 0; begin < bytes.size(); ++begin) {
    for (size_t end = begin; end <= bytes.size(); ++end) {
      EXPECT_THAT(text.ShowAll().text, HasSubstr(text.Show(begin, end).text));
      EXPECT_TRUE(IsValidUtf8(text.Show(begin, end).text));
    }
  }
}

TEST(FidelityTest, BinaryIsByRefWithItsTypeHoweverSmall) {
  EXPECT_THAT(ProjectText("\x89PNG\r\n\x1a\n", 500).text(),
              HasSubstr("[binary, image/png, 8 bytes: perch cat art_"));
}

TEST(FidelityTest, ALogWithAFewInvalidBytesShowsItsEnd) {
  const std::string text = ProjectText(Log() + "caf\xe9 closed\n", 300).text();
  EXPECT_THAT(text, HasSubstr("verbatim excerpt of its end:]\n[… --bytes 0-"));
  EXPECT_THAT(text, EndsWith("line 999\ncaf[… --bytes 8893-8893] closed\n"));
  EXPECT_EQ(ProjectText("caf\xe9 closed\n", 300).exact_bytes(), "caf\xe9 closed\n");
}

TEST(ProjectionTest, WhatFitsComesBackWhole) {
  const std::string content(200, 'x');
  EXPECT_EQ(ProjectText(content, 200).text(), content);
  EXPECT_FALSE(ProjectText(content, 200).truncated());
  EXPECT_TRUE(ProjectText(content, 199).truncated());
}

RC_GTEST_PROP(ProjectionTest, IsValidUtf8WithinItsBudget, ()) {
  const auto pieces = *rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
      "\n", "\r", "\r\n", "step 12 went well\n", "error: no such file\n", "日本語", "\x1b[31m",
      "PASSWORD=abcd ", std::string(60, 'x')));
  const std::string end =
      *rc::gen::weightedElement<std::string>({{6, ""}, {2, "\xff"}, {1, std::string(200, '\0')}});
  const bool exact = *rc::gen::weightedElement<bool>({{5, false}, {1, true}});
  const size_t budget = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, 600));
  std::string content;
  for (const std::string& piece : pieces) content += piece;
  const v1::Projection projection =
      ProjectText(content + end, budget, static_cast<v1::ContentKind>(exact));
  RC_TAG(v1::Fidelity_Name(projection.fidelity()));
  const std::string& text = projection.text();
  RC_ASSERT(text.size() <= budget);
  RC_ASSERT(IsValidUtf8(text));
}

}  // namespace
}  // namespace perch
