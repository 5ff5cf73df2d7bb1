#include "artifacts/projection/credentials.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace perch {
namespace {

// Joined to their prefixes only at run time, so that no scanner takes this file for a leak.
constexpr absl::string_view kBody = "q7Zr2Lm9Xw4Tb8Nc3Vd6Hs1Jk5Pf0Gy7Ua2E";

TEST(CredentialsTest, MasksEachProvidersKeys) {
  for (const char* prefix :
       {"sk-ant-api03-", "sk-proj-", "sk-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza",
        "npm_", "pypi-Ag", "sk_live_", "hf_", "eyJhbGciOiJub25lIn0.eyJhIjoxfQ."}) {
    EXPECT_EQ(MaskCredentials(absl::StrCat("got ", prefix, kBody, ", twice")),
              "got [masked], twice");
  }
  EXPECT_EQ(MaskCredentials(absl::StrCat("id AKIA", "Q7ZR2LM9XW4TB8NC.")), "id [masked].");
}

TEST(CredentialsTest, MasksAValueThatItsSurroundingsGiveAway) {
  for (const char* form :
       {"Authorization: Bearer @", "authorization: Basic @", "Authorization: @", "x-api-key: @",
        "curl -H 'X-Api-Key: @' host", "AWS_SECRET_ACCESS_KEY=@", "export DEPLOY_KEY=\"@\"",
        R"({"client_secret": "@", "n": 1})", R"("{\"token\":\"@\",\"n\":1}")",
        R"("a\nPASSWORD=@\nb")", "apiKey = '@';", "  password: @", "tool --token @ --fast",
        "GET /v1?access_token=@&page=2", "//host/:_authToken=@"}) {
    EXPECT_EQ(MaskCredentials(absl::StrReplaceAll(form, {{"@", kBody}})),
              absl::StrReplaceAll(form, {{"@", kMask}}));
  }
}

TEST(CredentialsTest, MasksPasswordsThatPeopleChose) {
  EXPECT_EQ(MaskCredentials("postgres://app:s3@cret@db:5432/x"),
            "postgres://app:[masked]@db:5432/x");
  EXPECT_EQ(MaskCredentials("PGPASSWORD=swordfish psql"), "PGPASSWORD=[masked] psql");
  EXPECT_EQ(MaskCredentials(R"("password": "a \"long\" één", "n": 1)"),
            R"("password": "[masked]", "n": 1)");
}

// In each form, "~" stands for the secret.
void ExpectMasked(absl::string_view secret, std::initializer_list<const char*> forms) {
  for (const char* form : forms) {
    EXPECT_EQ(MaskCredentials(absl::StrReplaceAll(form, {{"~", secret}})),
              absl::StrReplaceAll(form, {{"~", kMask}}));
  }
}

TEST(CredentialsTest, MasksAPlainPasswordWhereNoCodeOrProseCouldStand) {
  ExpectMasked(
      "swordfish",
      {"password: ~", "db:\n  - password: ~ # for now\n", "12:00:01 password: ~",
       "with POSTGRES_PASSWORD: ~", "DB_PASS=~", "<password>~</password>",
       "password: |\n  ~\n  ~\nuser: bob", "- name: DB_PASSWORD\n  value: ~",
       "password: Optional[str] = '~'", "curl -u bob:~ host", "curl host \\\n  --user 'bob:~'",
       "mysql -uroot -p~ db", "sshpass -p ~ ssh host", "machine host\nlogin bob\npassword ~\n"});
  ExpectMasked("correct horse battery staple", {"  password: ~\n"});
}

TEST(CredentialsTest, MasksAllOfAPasswordWithPunctuation) {
  for (const char* secret : {"Zq8v,Made1", "Zq8v;Made1", "ab,cd(ef"}) {
    ExpectMasked(
        secret, {"PASSWORD=~", "PASSWORD=~ NEXT=1", "PASSWORD=~,NEXT=1", "Password=~;User Id=bob"});
  }
}

TEST(CredentialsTest, MasksGeneratedValuesInConfigurationAndRequests) {
  ExpectMasked(
      kBody, {R"({"name":"API_TOKEN","value":"~"})", "client-key-data: ~", R"(api_key: str = "~")",
              R"("auth": "~")", "db_pass=~", "https://~@host/repo", "https://host/c?sv=1&sig=~&x=1",
              "https://hooks.slack.com/services/~", "Cookie: theme=dark; session=~",
              "Set-Cookie: id=~; Path=/a1b2c3d4; HttpOnly"});
}

TEST(CredentialsTest, MasksEveryLineOfAPrivateKeyAndJoinsNone) {
  for (const char* feed : {"\n", "\\n", "\n-", "\n2026-01-02T03:04:05.678Z ", " "}) {
    const auto key = [feed](absl::string_view line, absl::string_view last) {
      return absl::StrCat("-----BEGIN EC PRIVATE", " KEY-----", feed, line, feed, line, feed, last,
                          feed, "-----END EC PRIVATE KEY-----\ndone");
    };
    EXPECT_EQ(MaskCredentials(key(kBody, "abcdef==")), key(kMask, kMask));
  }
}

TEST(CredentialsTest, LeavesCodeHashesCountsAndProseAlone) {
  for (const char* text : {"const token = lexer.nextToken();",
                           "password = getpass(prompt)",
                           "login(password=password, n=1)",
                           "api_key = os.environ[\"API_KEY\"]",
                           "self.access_token = response.access_token",
                           "if (token == expected_token_kind2) {",
                           "let t: Token::Identifier2Kind;",
                           "password: str",
                           "  password: string;",
                           "  password: hashedPassword",
                           "  password: Optional[str]",
                           "  password: SecretStr = Field()",
                           "  password: The secret of the account",
                           "Wrong password: mismatch",
                           "password = b64decode(text)",
                           "def connect(host, password=None):",
                           "<password>${env.PASSWORD}</password>",
                           "- name: DB_PASSWORD\n  valueFrom: vault",
                           "render_pass: \"shadow_mapping\"",
                           "auth: disabled",
                           "public-key-data: q7Zr2Lm9Xw4Tb8Nc3Vd6",
                           "cookie = request.cookies",
                           "docker run -u 1000:1000 -p8080:8080 image",
                           "curl host && docker run -u node:staff image",
                           "mysql -p database",
                           "the login and password fields",
                           "ssh://git@host/repo",
                           "TOKEN=${GITHUB_TOKEN}",
                           "API_KEY=$OTHER_KEY",
                           "GITHUB_TOKEN: ***",
                           "password: <your password>",
                           R"("input_tokens": 123456789, "max_token": 200000)",
                           "MAX_TOKEN=1000000",
                           R"({"key": "9f86d081884c7d659a2feaa0c55ad015"})",
                           "cache_key=9f86d081884c7d659a2feaa0c55ad015",
                           "commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
                           "SyntaxError: Unexpected token: identifier",
                           "The bearer authentication scheme failed.",
                           "Invalid password: authentication failed",
                           "task-runner-configuration-file sk-learn-compatible-estimators",
                           "/etc/passwd:12:app:x:1000",
                           "npm_config_user_agent_of_the_running_package_manager",
                           "https://host:8080/a@b",
                           "-----BEGIN CERTIFICATE-----\nq7Zr2Lm9Xw4Tb8Nc3Vd6Hs1Jk5Pf0Gy7Ua2E"}) {
    EXPECT_EQ(MaskCredentials(text), text);
  }
}

}  // namespace
}  // namespace perch
