#include "artifacts/projection/projection.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/text.h"
#include "tests/artifacts/temporary_store.h"

namespace perch {
namespace {

v1::Projection ProjectText(const std::string& content, size_t budget) {
  static TemporaryStore store;
  ArtifactReader reader = store.Put(content);
  return Project(reader, budget).value();
}

TEST(ProjectionTest, WhatFitsComesBackWhole) {
  const std::string content(200, 'x');
  EXPECT_EQ(ProjectText(content, 200).text(), content);
  EXPECT_FALSE(ProjectText(content, 200).truncated());
  EXPECT_TRUE(ProjectText(content, 199).truncated());
}

RC_GTEST_PROP(ProjectionTest, IsValidUtf8WithinItsBudget,
              (const std::vector<std::string>& pieces, uint8_t extra)) {
  std::string content;
  for (const std::string& piece : pieces) content += piece;
  const size_t budget = kMinExcerptBytes + extra;
  const std::string text = ProjectText(content, budget).text();
  RC_ASSERT(text.size() <= budget);
  RC_ASSERT(IsValidUtf8(text));
}

}  // namespace
}  // namespace perch
