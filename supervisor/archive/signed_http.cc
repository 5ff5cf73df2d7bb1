#include "supervisor/archive/signed_http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/steady_time.h"

namespace perch {
namespace {

constexpr size_t kMaxReplyBytes = 16 << 20;
constexpr size_t kMaxIdleConnections = 8;
constexpr int kPollMilliseconds = 50;

struct CurlLibrary {
  decltype(&curl_global_init) global_init;
  decltype(&curl_easy_init) easy_init;
  decltype(&curl_easy_cleanup) easy_cleanup;
  decltype(&curl_easy_setopt) easy_setopt;
  decltype(&curl_easy_getinfo) easy_getinfo;
  decltype(&curl_easy_header) easy_header;
  decltype(&curl_easy_strerror) easy_strerror;
  decltype(&curl_multi_init) multi_init;
  decltype(&curl_multi_cleanup) multi_cleanup;
  decltype(&curl_multi_add_handle) multi_add_handle;
  decltype(&curl_multi_remove_handle) multi_remove_handle;
  decltype(&curl_multi_perform) multi_perform;
  decltype(&curl_multi_poll) multi_poll;
  decltype(&curl_multi_info_read) multi_info_read;
  decltype(&curl_slist_append) slist_append;
  decltype(&curl_slist_free_all) slist_free_all;
};

absl::StatusOr<CurlLibrary> LoadCurl() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  bool is_whole = library != nullptr;
  const auto find = [&]<typename Function>(const char* name, Function& function) {
    function = is_whole ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
    is_whole = function != nullptr;
  };
  CurlLibrary curl{};
  find("curl_global_init", curl.global_init);
  find("curl_easy_init", curl.easy_init);
  find("curl_easy_cleanup", curl.easy_cleanup);
  find("curl_easy_setopt", curl.easy_setopt);
  find("curl_easy_getinfo", curl.easy_getinfo);
  find("curl_easy_header", curl.easy_header);
  find("curl_easy_strerror", curl.easy_strerror);
  find("curl_multi_init", curl.multi_init);
  find("curl_multi_cleanup", curl.multi_cleanup);
  find("curl_multi_add_handle", curl.multi_add_handle);
  find("curl_multi_remove_handle", curl.multi_remove_handle);
  find("curl_multi_perform", curl.multi_perform);
  find("curl_multi_poll", curl.multi_poll);
  find("curl_multi_info_read", curl.multi_info_read);
  find("curl_slist_append", curl.slist_append);
  find("curl_slist_free_all", curl.slist_free_all);
  if (is_whole && curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) return curl;
  return absl::FailedPreconditionError(
      "the archive needs libcurl.so.4, 7.88 or later: install the package libcurl4");
}

const absl::StatusOr<CurlLibrary>& Curl() {
  static const auto* const kCurl = new absl::StatusOr<CurlLibrary>(LoadCurl());
  return *kCurl;
}

// One request and its reply.
class Transfer {
 public:
  Transfer(const SignedHttp::Options& options, const SignedHttp::Request& request)
      : request_(request), handle_(Curl()->easy_init()) {
    PERCH_CHECK(handle_ != nullptr);
    Set(CURLOPT_URL, request.url.c_str());
    Set(CURLOPT_CUSTOMREQUEST, request.method);
    Set(CURLOPT_NOSIGNAL, 1L);
    // Otherwise an interruption would wait for a name server.
    Set(CURLOPT_QUICK_EXIT, 1L);
    Set(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    Set(CURLOPT_AWS_SIGV4, absl::StrCat("aws:amz:", options.region, ":s3").c_str());
    Set(CURLOPT_USERNAME, options.access_key.c_str());
    Set(CURLOPT_PASSWORD, options.secret_key.c_str());
    if (!options.authority.empty()) {
      Set(CURLOPT_CAINFO, options.authority.c_str());
      Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    // S3 needs this header, which 7.88 does not add. It signs the hash of POSTFIELDS, whatever the
    // method, so every body is given that way.
    AddHeader("x-amz-content-sha256: " + Sha256Hex(request.body));
    if (request.method[0] == 'P') {
      AddHeader("Content-Type: application/octet-stream");
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      Set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    Set(CURLOPT_HTTPHEADER, headers_);
    Set(CURLOPT_WRITEFUNCTION, &Transfer::OnData);
    Set(CURLOPT_WRITEDATA, this);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    Curl()->easy_cleanup(handle_);
    Curl()->slist_free_all(headers_);
  }

  CURL* handle() const { return handle_; }
  const absl::Status& sink_error() const { return sink_error_; }
  curl_off_t moved_bytes() const {
    return Get<curl_off_t>(CURLINFO_SIZE_DOWNLOAD_T) + Get<curl_off_t>(CURLINFO_SIZE_UPLOAD_T);
  }

  absl::StatusOr<SignedHttp::Reply> Finish(CURLcode result) {
    if (result == CURLE_WRITE_ERROR) return absl::UnavailableError("its answer is too long");
    if (const int number = Number(CURLINFO_OS_ERRNO); result == CURLE_COULDNT_CONNECT && number) {
      return absl::UnavailableError(ErrnoError("connecting", number).message());
    }
    if (result != CURLE_OK) return absl::UnavailableError(Curl()->easy_strerror(result));
    reply_.status = Number(CURLINFO_RESPONSE_CODE);
    curl_header* etag = nullptr;
    if (Curl()->easy_header(handle_, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK) {
      reply_.etag = etag->value;
    }
    return std::move(reply_);
  }

 private:
  static size_t OnData(char* data, size_t, size_t size, void* self) {
    return static_cast<Transfer*>(self)->Take({data, size}) ? size : 0;
  }

  bool Take(absl::string_view bytes) {
    if (request_.sink && Number(CURLINFO_RESPONSE_CODE) == 200) {
      return (sink_error_ = request_.sink(bytes)).ok();
    }
    absl::StrAppend(&reply_.body, bytes);
    return reply_.body.size() <= kMaxReplyBytes;
  }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    Curl()->easy_setopt(handle_, option, value);
  }
  template <typename Value>
  Value Get(CURLINFO name) const {
    Value value = 0;
    Curl()->easy_getinfo(handle_, name, &value);
    return value;
  }
  int Number(CURLINFO name) const { return static_cast<int>(Get<decltype(0L)>(name)); }
  void AddHeader(const std::string& line) {
    headers_ = Curl()->slist_append(headers_, line.c_str());
  }

  const SignedHttp::Request& request_;
  CURL* const handle_;
  curl_slist* headers_ = nullptr;
  SignedHttp::Reply reply_;
  absl::Status sink_error_;
};

}  // namespace

// Keeps a socket open between the transfers that it runs, one at a time.
class SignedHttp::Connection {
 public:
  Connection() : multi_(Curl()->multi_init()) { PERCH_CHECK(multi_ != nullptr); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { Curl()->multi_cleanup(multi_); }

  absl::StatusOr<CURLcode> Run(CURL* handle, const std::function<absl::Status()>& may_go_on) {
    Curl()->multi_add_handle(multi_, handle);
    absl::StatusOr<CURLcode> result = Await(may_go_on);
    Curl()->multi_remove_handle(multi_, handle);
    return result;
  }

 private:
  absl::StatusOr<CURLcode> Await(const std::function<absl::Status()>& may_go_on) {
    while (true) {
      PERCH_RETURN_IF_ERROR(may_go_on());
      int count = 0;
      if (Curl()->multi_perform(multi_, &count) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
      if (const CURLMsg* done = Curl()->multi_info_read(multi_, &count)) return done->data.result;
      Curl()->multi_poll(multi_, nullptr, 0, kPollMilliseconds, nullptr);
    }
  }

  CURLM* const multi_;
};

SignedHttp::SignedHttp(Options options) : options_(std::move(options)) {}
SignedHttp::~SignedHttp() = default;

absl::StatusOr<std::unique_ptr<SignedHttp>> SignedHttp::Create(Options options) {
  PERCH_RETURN_IF_ERROR(Curl().status());
  return std::unique_ptr<SignedHttp>(new SignedHttp(std::move(options)));
}

absl::StatusOr<SignedHttp::Reply> SignedHttp::Send(const Request& request,
                                                   absl::Status& sink_error) {
  std::unique_ptr<Connection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!connection) connection = std::make_unique<Connection>();

  Transfer transfer(options_, request);
  curl_off_t moved = -1;
  absl::Time deadline;
  const absl::StatusOr<CURLcode> result = connection->Run(transfer.handle(), [&] {
    if (is_interrupted_) return absl::CancelledError("the daemon is stopping");
    if (std::exchange(moved, transfer.moved_bytes()) != transfer.moved_bytes()) {
      deadline = SteadyNow() + options_.patience;
    }
    if (SteadyNow() < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError(
        absl::StrCat("it was silent for ", absl::FormatDuration(options_.patience)));
  });
  if (const std::lock_guard lock(mutex_); idle_.size() < kMaxIdleConnections) {
    idle_.push_back(std::move(connection));
  }
  sink_error = transfer.sink_error();
  PERCH_RETURN_IF_ERROR(sink_error);
  PERCH_RETURN_IF_ERROR(result.status());
  return transfer.Finish(*result);
}

}  // namespace perch
