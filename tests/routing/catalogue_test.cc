#include "routing/knowledge/catalogue.h"

#include <gmock/gmock.h>

#include "routing/wire/json.h"

namespace perch {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Le;
using ::testing::SizeIs;

OfferedTool ToolNamed(const std::string& name, bool is_read, const std::string& schema = "{}") {
  return {name, R"({"name":")" + name + R"(","inputSchema":)" + schema + "}", is_read};
}

std::vector<std::string> Listed(const Catalogue& catalogue) {
  const JsonDocument listing(R"({"tools":)" + catalogue.listing + "}");
  std::vector<std::string> names;
  for (const JsonSpan tool : listing.root()["tools"].children())
    names.push_back(tool["name"].Text());
  return names;
}

TEST(CatalogueTest, OneSourcesToolIsListedAsItCameAndAnswersToBothNames) {
  const OfferedTool tool = ToolNamed("add", /*is_read=*/false);

  const Catalogue catalogue({{"a", {{tool}}}});

  EXPECT_EQ(catalogue.listing, "[" + tool.json + "]");
  EXPECT_THAT(catalogue.routes.at("add").owners, ElementsAre(0));
  EXPECT_EQ(catalogue.routes.at("a__add").tool, "add");
}

TEST(CatalogueTest, OnlyReadsOfOneSchemaAreFederated) {
  const OfferedTool read = ToolNamed("find", true);

  const Catalogue same({{"a", {{read}}}, {"b", {{read}}}});
  const Catalogue other({{"a", {{read}}}, {"b", {{ToolNamed("find", true, R"({"x":1})")}}}});
  const Catalogue write({{"a", {{read}}}, {"b", {{ToolNamed("find", false)}}}});

  EXPECT_THAT(same.routes.at("find").owners, ElementsAre(0, 1));
  for (const Catalogue* apart : {&other, &write}) {
    EXPECT_THAT(Listed(*apart), ElementsAre("a__find", "b__find"));
    EXPECT_THAT(apart->routes.at("find").owners, IsEmpty());
  }
}

TEST(CatalogueTest, LongNamesAreShortenedAndStayApart) {
  const std::string stem(60, 'x');

  const Catalogue catalogue({{"a", {{ToolNamed(stem + "1", true), ToolNamed(stem + "2", true)}}}});

  const std::vector<std::string> names = Listed(catalogue);
  ASSERT_THAT(names, SizeIs(2));
  EXPECT_THAT(names, Each(SizeIs(Le(64 - std::string("mcp__perch__").size()))));
  EXPECT_EQ(catalogue.routes.at(names[0]).tool, stem + "1");
  EXPECT_EQ(catalogue.routes.at(names[1]).tool, stem + "2");
}

}  // namespace
}  // namespace perch
