#include "policy/git_url.h"

#include <gmock/gmock.h>

namespace perch {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(GitUrlTest, TakesEachFormThatGitFetchesByItself) {
  for (const char* url :
       {"https://example.com/acme/shop.git", "http://127.0.0.1:8080/shop", "https://[::1]:8443/a",
        "https://example.com/", "https://example.com/My%20Team/_git/shop", "git://example.com/shop",
        "ssh://git@example.com:2222/~ann/shop.git", "ssh://[::1]/shop", "git@example.com:acme/shop",
        "work_box:/srv/shop.git", "git@[::1]:shop", "file:///srv/zoë's repo/a..b@1"}) {
    EXPECT_TRUE(CheckGitUrl(url).ok()) << url << ": " << CheckGitUrl(url);
  }
}

TEST(GitUrlTest, ARefusalNamesItsCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {"https://example.com/" + std::string(3000, 'a'), "the limit is 2048"},
      {"--upload-pack=true", "starts with a dash"},
      {"ssh://-oOption/shop", "no well-formed host"},
      {"ssh://-o@example.com/shop", "user name"},
      {"git@-example.com:shop", "no well-formed host"},
      {"example.com:-shop", "starts with a dash"},
      {"ext::true", "remote helper"},
      {"fd::3", "remote helper"},
      {"hg::https://example.com/shop", "remote helper"},
      {"ftp://example.com/shop", "must start with"},
      {"HTTPS://example.com/shop", "must start with"},
      {"https:/example.com/shop", "must start with"},
      {"/srv/shop", "file:///"},
      {"./a:b", "file:///"},
      {"file://host/shop", "file:///"},
      {"https:///shop", "no well-formed host"},
      {"https://example.com", "no path"},
      {"example.com:", "no path"},
      {"https://example.com:http/shop", "port"},
      {"https://example.com/shop?ref=main", "query"},
      {"https://example.com/acme/../other", "\"..\""},
      {"https://example.com/acme/%2e%2E%2fother", "\"..\""},
      {"https://example.com/acme/..;/other", "\"..\""},
      {"https://example.com/a%0ab", "control character"},
      {std::string("file:///a\0b", 11), "control character"},
      {"ssh://example.com/acme/@[example.net]/shop", "bracket"},
  };
  for (const auto& [url, cause] : cases) {
    const absl::Status status = CheckGitUrl(url);
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << url;
    EXPECT_THAT(std::string(status.message()), HasSubstr(cause)) << url;
  }
}

TEST(GitUrlTest, CredentialsAreRefusedAndNotQuoted) {
  for (const char* url : {"https://ann:hunter2@example.com/shop", "https://hunter2@example.com/a",
                          "ssh://ann:hunter2@example.com/shop", "ann:hunter2@example.com:shop"}) {
    const std::string message(CheckGitUrl(url).message());
    EXPECT_THAT(message, HasSubstr("holds credentials")) << url;
    EXPECT_THAT(message, Not(HasSubstr("hunter2")));
  }
}

TEST(GitUrlTest, ARevisionIsNeverAnOptionARangeOrARefspec) {
  for (const char* revision :
       {"", "main", "fix/ü", "v1.2+3", "refs/pull/7/head", "HEAD~2^", "ab12"}) {
    EXPECT_TRUE(CheckGitRevision(revision).ok()) << revision;
  }
  for (const char* revision : {"--all", "a..b", "refs/a:refs/b", "refs/*", "^a", "a@{1}", "a^!"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(CheckGitRevision(revision))) << revision;
  }
}

TEST(GitUrlTest, ASubdirectoryStaysInTheRepository) {
  EXPECT_EQ(CleanSubdirectory("./src//a..b/").value(), "src/a..b");
  EXPECT_EQ(CleanSubdirectory(".").value(), "");
  for (const char* path : {"/src", "..", "src/../..", ".git", "src/.GIT/hooks"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(CleanSubdirectory(path).status())) << path;
  }
}

TEST(GitUrlTest, APatternEndsAtABoundary) {
  for (const char* pattern : {"*", "https://*", "file://*", "https://example.com/acme/*",
                              "git@example.com:*", "file:///srv/shop"}) {
    EXPECT_TRUE(CheckGitUrlPattern(pattern).ok()) << pattern;
  }
  for (const char* pattern : {"", "https://example.com*", "https://*.example.com/a", "/srv/*"}) {
    EXPECT_FALSE(CheckGitUrlPattern(pattern).ok()) << pattern;
  }
  EXPECT_TRUE(GitUrlMatches("https://example.com/acme/*", "https://example.com/acme/shop"));
  EXPECT_FALSE(GitUrlMatches("https://example.com/acme/*", "https://example.com/acme2/shop"));
  EXPECT_FALSE(GitUrlMatches("https://example.com/shop", "https://example.com/shop2"));
}

TEST(GitUrlTest, ALoneStarOpensNoneOfTheDaemonsFiles) {
  EXPECT_TRUE(GitUrlMatches("*", "git@example.com:shop"));
  EXPECT_FALSE(GitUrlMatches("*", "file:///srv/shop"));
  EXPECT_TRUE(GitUrlMatches("file:///srv/*", "file:///srv/shop"));
}

}  // namespace
}  // namespace perch
