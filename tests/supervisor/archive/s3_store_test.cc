// What a real store does not do on request. tests/e2e/cluster/archive_test.py has the rest.
#include "supervisor/archive/s3_store.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <future>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace perch {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class S3StoreTest : public ::testing::Test {
 protected:
  S3StoreTest() {
    setenv("no_proxy", "*", 1);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    PERCH_CHECK(bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 4) == 0 &&
                getsockname(listener_.get(), generic, &size) == 0);
    config_.url = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
    config_.bucket = "results";
  }

  std::unique_ptr<ObjectStore> Open(absl::Duration patience = absl::Minutes(1)) {
    return OpenS3Store(config_, environment_, patience).value();
  }

  // Takes a request that has no body, and returns its connection.
  UniqueFd Accept() {
    UniqueFd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    request_.clear();
    for (std::array<char, 4096> piece{}; !request_.ends_with("\r\n\r\n");) {
      const ssize_t size = read(connection.get(), piece.data(), piece.size());
      PERCH_CHECK(size > 0);
      request_.append(piece.data(), size);
    }
    return connection;
  }

  void Answer(int status, const std::string& body, const std::string& headers = "") {
    const std::string reply = absl::StrCat("HTTP/1.1 ", status, " -\r\nConnection: close\r\n",
                                           headers, "Content-Length: ", body.size(), "\r\n\r\n");
    PERCH_CHECK(WriteAll(Accept().get(), reply + body).ok());
  }

  static std::future<absl::Status> Fetch(ObjectStore& store) {
    return std::async(std::launch::async, [&store] {
      return store.Download("key", [](absl::string_view) { return absl::OkStatus(); });
    });
  }

  std::future<absl::Status> List(ObjectStore& store) {
    return std::async(std::launch::async, [&] {
      return store.List("sessions/", [this](const ObjectStore::Entry& entry) {
        listed_.push_back(entry.key);
        return true;
      });
    });
  }

  UniqueFd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  ArchiveConfig config_;
  Environment environment_ = {{"PERCH_ARCHIVE_ACCESS_KEY", "name"},
                              {"PERCH_ARCHIVE_SECRET_KEY", "hunter2\n"}};
  std::string request_;
  std::vector<std::string> listed_;
};

TEST_F(S3StoreTest, NamesTheVariableThatIsWrong) {
  environment_["PERCH_ARCHIVE_SECRET_KEY"] = "hunter2\nX-Header: 1";
  EXPECT_THAT(OpenS3Store(config_, environment_, {}).status().ToString(),
              AllOf(HasSubstr("PERCH_ARCHIVE_SECRET_KEY"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(OpenS3Store(config_, {}, {}).status().ToString(),
              HasSubstr("PERCH_ARCHIVE_ACCESS_KEY, which is not set"));
}

TEST_F(S3StoreTest, OnlyAMissingKeyIsNotFound) {
  const auto store = Open();
  const auto error = [](const std::string& code) {
    return absl::StrCat("<Error><Code>", code, "</Code><Message>hunter2</Message></Error>");
  };
  auto missing = Fetch(*store);
  Answer(404, error("NoSuchKey"));
  EXPECT_TRUE(absl::IsNotFound(missing.get()));
  EXPECT_THAT(request_, AllOf(HasSubstr("GET /results/perch/key "), HasSubstr("AWS4-HMAC-SHA256"),
                              Not(HasSubstr("hunter2"))));

  for (const auto& [status, body, words] : std::vector<std::tuple<int, std::string, std::string>>{
           {404, "<html>hunter2", "does not answer as S3 does: HTTP 404"},
           {403, error("AccessDenied"), "denies the key"},
           {403, error("RequestTimeTooSkewed"), "disagree on the time"},
           {503, error("SlowDown"), "SlowDown, HTTP 503"},
           {500, error("see hunter2"), "HTTP 500"},
           {307, "", "check archive.url"}}) {
    auto refused = Fetch(*store);
    Answer(status, body, "Location: /elsewhere\r\n");
    EXPECT_THAT(refused.get().ToString(),
                AllOf(HasSubstr("UNAVAILABLE"), HasSubstr(words), Not(HasSubstr("hunter2"))));
  }
}

TEST_F(S3StoreTest, AListingGoesThroughItsPagesAndSkipsStrangers) {
  const auto store = Open();
  auto listing = List(*store);
  Answer(200,
         "<ListBucketResult><IsTruncated>true</IsTruncated>"
         "<NextContinuationToken>a/b+&amp;=</NextContinuationToken>"
         "<Contents><Key>perch/sessions/one</Key></Contents>"
         "<Contents><Key>perch/sessions/../../x</Key></Contents></ListBucketResult>");
  Answer(200,
         "<ListBucketResult><Contents><Key>perch/sessions/two</Key></Contents></ListBucketResult>");
  EXPECT_TRUE(listing.get().ok());
  EXPECT_THAT(request_, HasSubstr("/results?continuation-token=a%2Fb%2B%26%3D&list-type=2&prefix="
                                  "perch%2Fsessions%2F "));
  EXPECT_THAT(listed_, ElementsAre("sessions/one", "sessions/two"));
}

TEST_F(S3StoreTest, AWebPageIsNoEmptyListing) {
  const auto store = Open();
  auto listing = List(*store);
  Answer(200, "<html>Welcome</html>");
  EXPECT_THAT(listing.get().ToString(), HasSubstr("does not answer as S3 does"));
}

TEST_F(S3StoreTest, ABodyThatIsCutShortIsAnError) {
  const auto store = Open();
  auto fetch = Fetch(*store);
  ASSERT_TRUE(WriteAll(Accept().get(), "HTTP/1.1 200 -\r\nContent-Length: 9\r\n\r\nhalf").ok());
  EXPECT_TRUE(absl::IsUnavailable(fetch.get()));
}

TEST_F(S3StoreTest, GivesUpOnASilentStore) {
  EXPECT_THAT(Open(absl::Milliseconds(1))->Put("key", "x").ToString(),
              HasSubstr("cannot be reached: it was silent for 1ms"));
}

TEST_F(S3StoreTest, AnInterruptionEndsARequestThatHangs) {
  const auto store = Open(absl::Hours(1));
  auto fetch = Fetch(*store);
  const UniqueFd held = Accept();
  store->Interrupt();
  EXPECT_THAT(fetch.get().ToString(), HasSubstr("the daemon is stopping"));
}

}  // namespace
}  // namespace perch
