#include "routing/http/stream.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace perch {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using BeastText = boost::beast::string_view;

constexpr size_t kMaxHeadBytes = 64 << 10;
constexpr size_t kInputBytes = kMaxHeadBytes + 1;
// Room for a reader that looks past the end of the body.
constexpr size_t kBodySlackBytes = 64;

// Where Beast's callbacks leave what they are given.
struct Parsed {
  HttpHead head;
  bool version_1_0 = false;
  std::string* body = nullptr;
};

template <bool kIsRequest>
class Callbacks final : public http::basic_parser<kIsRequest> {
 public:
  explicit Callbacks(Parsed& parsed) : parsed_(parsed) {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(UINT64_MAX);
  }

 private:
  void on_request_impl(http::verb, BeastText method, BeastText target, int version,
                       error_code&) override {
    parsed_.head.method = method;
    parsed_.head.target = target;
    parsed_.version_1_0 = version < 11;
  }
  void on_response_impl(int status, BeastText, int, error_code&) override {
    parsed_.head.status = status;
  }
  void on_field_impl(http::field, BeastText name, BeastText value, error_code&) override {
    if (parsed_.body == nullptr) parsed_.head.fields.push_back({name, value});
  }
  void on_header_impl(error_code&) override {
    if (const auto length = this->content_length()) parsed_.head.length = *length;
  }
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  size_t on_body_impl(BeastText bytes, error_code&) override { return Append(bytes); }
  void on_chunk_header_impl(uint64_t, BeastText, error_code&) override {}
  size_t on_chunk_body_impl(uint64_t, BeastText bytes, error_code&) override {
    return Append(bytes);
  }
  void on_finish_impl(error_code&) override {}

  size_t Append(BeastText bytes) {
    parsed_.body->append(bytes.data(), bytes.size());
    return bytes.size();
  }

  Parsed& parsed_;
};

std::string FieldLines(const HttpHead& head) {
  std::string lines;
  for (const auto& [name, value] : head.fields) absl::StrAppend(&lines, name, ": ", value, "\r\n");
  return lines;
}

}  // namespace

// One message.
class HttpStream::Parser {
 public:
  template <typename Call>
  auto Visit(Call call) {
    return request ? call(*request) : call(*response);
  }

  Parsed parsed;
  std::optional<Callbacks<true>> request;
  std::optional<Callbacks<false>> response;
};

HttpStream::HttpStream(Socket socket) : socket_(std::move(socket)), input_(kInputBytes, '\0') {}

HttpStream::~HttpStream() {
  if (responding_ && framing_ == Framing::kClose) socket_.ResetOnClose();
}

absl::StatusOr<HttpHead> HttpStream::ReadRequest() {
  parser_ = std::make_unique<Parser>();
  parser_->request.emplace(parser_->parsed);
  PERCH_ASSIGN_OR_RETURN(HttpHead head, ReadHead());
  owes_continue_ = absl::EqualsIgnoreCase(head.Get("expect"), "100-continue");
  head_request_ = head.method == "HEAD";
  responding_ = true;
  return head;
}

absl::StatusOr<HttpHead> HttpStream::ReadResponse(absl::string_view method) {
  while (true) {
    parser_ = std::make_unique<Parser>();
    parser_->response.emplace(parser_->parsed).skip(method == "HEAD" || method == "CONNECT");
    PERCH_ASSIGN_OR_RETURN(HttpHead head, ReadHead());
    if (head.status >= 200) return head;
  }
}

absl::StatusOr<HttpHead> HttpStream::ReadHead() {
  while (!parser_->Visit([](auto& parser) { return parser.is_header_done(); })) {
    PERCH_RETURN_IF_ERROR(Step());
  }
  parser_->Visit([](auto& parser) { parser.eager(true); });
  return std::move(parser_->parsed.head);
}

absl::Status HttpStream::ReadSome(std::string& body) {
  if (std::exchange(owes_continue_, false)) {
    PERCH_RETURN_IF_ERROR(socket_.Write({"HTTP/1.1 100 Continue\r\n\r\n"}));
  }
  parser_->parsed.body = &body;
  for (const size_t size = body.size(); body.size() == size && !received();) {
    const absl::Status status = Step();
    // What came before a fault is still delivered. The next call meets the fault again.
    if (!status.ok() && body.size() == size) return status;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> HttpStream::ReadBody(size_t max_bytes) {
  const size_t stated = parser_->parsed.head.length.value_or(0);
  std::string body;
  if (stated <= max_bytes) body.reserve(stated + kBodySlackBytes);
  while (!received() && std::max(stated, body.size()) <= max_bytes) {
    PERCH_RETURN_IF_ERROR(ReadSome(body));
  }
  if (received() && body.size() <= max_bytes) return body;
  return absl::OutOfRangeError(absl::StrCat("a body has at most ", FormatSize(max_bytes)));
}

absl::Status HttpStream::Step() {
  error_code error;
  if (has_input()) {
    const boost::asio::const_buffer input(input_.data() + begin_, end_ - begin_);
    begin_ += parser_->Visit([&](auto& parser) { return parser.put(input, error); });
    if (error && error != http::error::need_more) {
      return absl::InvalidArgumentError(absl::StrCat("malformed HTTP: ", error.message()));
    }
    // A body that has grown must be handed over before this waits.
    const bool advanced = input.data() != input_.data() + begin_;
    if (!error || advanced) return absl::OkStatus();
  }
  end_ = std::copy(input_.begin() + begin_, input_.begin() + end_, input_.begin()) - input_.begin();
  begin_ = 0;
  if (end_ == input_.size())
    return absl::InvalidArgumentError("malformed HTTP: a line is too long");
  PERCH_ASSIGN_OR_RETURN(const size_t count,
                         socket_.Read(input_.data() + end_, input_.size() - end_));
  end_ += count;
  if (count > 0) return absl::OkStatus();
  const bool ends_by_closing = parser_->Visit([&error](auto& parser) {
    if (parser.is_header_done()) parser.put_eof(error);
    return parser.is_header_done() && !error;
  });
  return ends_by_closing ? absl::OkStatus()
                         : absl::UnavailableError("the connection closed before the message ended");
}

bool HttpStream::received() const {
  return parser_->Visit([](auto& parser) { return parser.is_done(); });
}

bool HttpStream::reusable() const {
  return received() && !responding_ && framing_ != Framing::kClose &&
         parser_->Visit([](auto& parser) { return parser.keep_alive(); });
}

absl::Status HttpStream::SendRequest(const HttpHead& head, absl::string_view body) {
  std::string text = absl::StrCat(head.method, " ", head.target, " HTTP/1.1\r\n", FieldLines(head));
  if (!body.empty() || head.method == "POST" || head.method == "PUT") {
    absl::StrAppend(&text, "Content-Length: ", body.size(), "\r\n");
  }
  return socket_.Write({text, "\r\n", body});
}

absl::Status HttpStream::SendResponse(HttpHead head, absl::string_view body) {
  head.length = body.size();
  BeginResponse(head);
  return Continue(body, /*last=*/true);
}

void HttpStream::BeginResponse(const HttpHead& head) {
  const std::string reason = http::obsolete_reason(http::int_to_status(head.status));
  unsent_head_ = absl::StrCat("HTTP/1.1 ", head.status, " ", reason, "\r\n", FieldLines(head));
  const bool has_no_body = head_request_ || head.status == 204 || head.status == 304;
  if (head.length || has_no_body) {
    framing_ = Framing::kLength;
    if (head.length) absl::StrAppend(&unsent_head_, "Content-Length: ", *head.length, "\r\n");
  } else if (parser_->parsed.version_1_0) {
    framing_ = Framing::kClose;
  } else {
    framing_ = Framing::kChunks;
    unsent_head_ += "Transfer-Encoding: chunked\r\n";
  }
  responding_ = false;
  unsent_head_ += reusable() ? "\r\n" : "Connection: close\r\n\r\n";
  responding_ = true;
}

absl::Status HttpStream::Continue(absl::string_view piece, bool last) {
  if (head_request_) piece = {};
  const bool chunked = framing_ == Framing::kChunks;
  const bool is_chunk = chunked && !piece.empty();
  PERCH_RETURN_IF_ERROR(
      socket_.Write({std::exchange(unsent_head_, ""),
                     is_chunk ? absl::StrCat(absl::Hex(piece.size()), "\r\n") : "", piece,
                     is_chunk ? "\r\n" : "", chunked && last ? "0\r\n\r\n" : ""}));
  responding_ = !last;
  return absl::OkStatus();
}

}  // namespace perch
