#include "tests/fakes/wire/http.h"

#include <poll.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <cerrno>
#include <iostream>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace perch::fakes {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;

constexpr uint32_t kMaxHeaderBytes = 60'000;
constexpr uint64_t kMaxBodyBytes = 256'000'000;
constexpr unsigned kHttp11 = 11;

Headers HeadersOf(const http::fields& fields) {
  Headers headers;
  for (const auto& field : fields) {
    headers[absl::AsciiStrToLower(std::string(field.name_string()))] = std::string(field.value());
  }
  return headers;
}

HttpRequest Convert(http::request<http::string_body> message) {
  return {.method = std::string(message.method_string()),
          .target = std::string(message.target()),
          .headers = HeadersOf(message),
          .body = std::move(message.body())};
}

// Returns whether the body's end was marked.
bool Send(Tcp::socket& socket, const HttpResponse& response, bool keep_alive, bool with_body) {
  http::response<http::empty_body> head;
  head.result(response.status);
  for (const auto& [name, value] : response.headers) head.set(name, value);
  head.keep_alive(keep_alive);
  const bool chunked = response.drop || response.rest || response.body.size() != 1;
  if (chunked) {
    head.chunked(true);
  } else {
    head.content_length(response.body.front().size());
  }
  http::response_serializer<http::empty_body> serializer(head);
  http::write_header(socket, serializer);
  if (!with_body) return true;
  if (!chunked) {
    asio::write(socket, asio::buffer(response.body.front()));
    return true;
  }
  const auto send = [&socket](const std::string& piece) {
    if (!piece.empty()) asio::write(socket, http::make_chunk(asio::buffer(piece)));
  };
  for (const std::string& piece : response.body) send(piece);
  if ((response.rest && !response.rest(send).ok()) || response.drop) return false;
  asio::write(socket, http::make_chunk_last());
  return true;
}

// Returns whether the connection can carry another request.
bool ServeRequest(Tcp::socket& socket, boost::beast::flat_buffer& buffer,
                  const HttpHandler& handler) {
  http::request_parser<http::string_body> parser;
  parser.header_limit(kMaxHeaderBytes);
  parser.body_limit(kMaxBodyBytes);
  boost::system::error_code error;
  http::read_header(socket, buffer, parser, error);
  if (!error && parser.get()[http::field::expect] == "100-continue") {
    http::write(socket, http::response<http::empty_body>(http::status::continue_, kHttp11));
  }
  if (!error) http::read(socket, buffer, parser, error);
  if (error) {
    if (error == http::error::end_of_stream) return false;
    Send(socket, {.status = 400, .body = {error.message() + "\n"}},
         /*keep_alive=*/false, /*with_body=*/true);
    return false;
  }

  const bool keep_alive = parser.keep_alive();
  const HttpRequest request = Convert(parser.release());
  const HttpResponse response = handler(request);
  absl::SleepFor(absl::Seconds(response.delay_seconds));
  const bool ended = Send(socket, response, keep_alive, /*with_body=*/request.method != "HEAD");
  if (response.on_sent) response.on_sent();
  return keep_alive && ended;
}

void ServeConnection(Tcp::socket socket, const HttpHandler& handler) {
  try {
    socket.set_option(Tcp::no_delay(true));
    boost::beast::flat_buffer buffer;
    while (ServeRequest(socket, buffer, handler)) {
    }
  } catch (const boost::system::system_error&) {
    return;  // The client went away, as a cancelled agent does.
  } catch (const std::exception& error) {
    std::cerr << program_invocation_short_name << ": " << error.what() << '\n';
  }
}

struct ClientConnection {
  explicit ClientConnection(Tcp::endpoint to) : peer(std::move(to)) {}

  const Tcp::endpoint peer;
  asio::io_context context;
  Tcp::socket socket{context};
  boost::beast::flat_buffer buffer;
  std::optional<http::response_parser<http::string_body>> parser;
};

// Reuses the thread's last connection if its response was read to the end. Throws.
std::shared_ptr<ClientConnection> Connect(const Tcp::endpoint& peer) {
  thread_local std::shared_ptr<ClientConnection> last;
  if (last.use_count() == 1 && last->peer == peer && last->parser && last->parser->is_done() &&
      last->parser->keep_alive()) {
    pollfd closed{.fd = last->socket.native_handle(), .events = POLLIN};
    if (poll(&closed, 1, 0) == 0) return last;
  }
  last = std::make_shared<ClientConnection>(peer);
  last->socket.connect(peer);
  last->socket.set_option(Tcp::no_delay(true));
  // Beast reads as much at a time as the buffer has room for.
  last->buffer.reserve(kMaxHeaderBytes);
  return last;
}

absl::Status ReadBody(ClientConnection& connection, const BodySink& sink) {
  while (!connection.parser->is_done()) {
    boost::system::error_code error;
    http::read_some(connection.socket, connection.buffer, *connection.parser, error);
    if (error) return absl::UnavailableError("the response broke off: " + error.message());
    std::string& piece = connection.parser->get().body();
    if (!piece.empty()) sink(piece);
    piece.clear();
  }
  return absl::OkStatus();
}

std::optional<Tcp::endpoint> LoopbackEndpoint(const Url& url) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(url.authority, ':');
  boost::system::error_code error;
  const asio::ip::address_v4 address =
      asio::ip::make_address_v4(parts.first == "localhost" ? "127.0.0.1" : parts.first, error);
  uint32_t port = 0;
  if (url.scheme != "http" || error || !address.is_loopback() ||
      !absl::SimpleAtoi(parts.second, &port) || port > UINT16_MAX) {
    return std::nullopt;
  }
  return Tcp::endpoint(address, port);
}

}  // namespace

std::string Header(const Headers& headers, const std::string& name) {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpResponse JsonResponse(unsigned status, std::string body) {
  return {.status = status,
          .headers = {{"content-type", "application/json"}},
          .body = {std::move(body)}};
}

Url SplitUrl(const std::string& url) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(url, absl::MaxSplits("://", 1));
  const std::string authority = parts.second.substr(0, parts.second.find('/'));
  return {parts.first, authority, parts.second.substr(authority.size())};
}

absl::StatusOr<HttpResponse> Fetch(const HttpRequest& request) {
  const Url url = SplitUrl(request.target);
  const std::optional<Tcp::endpoint> peer = LoopbackEndpoint(url);
  if (!peer) {
    return absl::InvalidArgumentError(
        absl::StrCat("a fake connects only to http://127.0.0.1:PORT, not to ", url.scheme, "://",
                     url.authority));
  }
  try {
    const std::shared_ptr<ClientConnection> connection = Connect(*peer);
    http::request<http::string_body> message;
    message.method_string(request.method);
    message.target(url.target.empty() ? "/" : url.target);
    for (const auto& [name, value] : request.headers) message.set(name, value);
    message.set(http::field::host, url.authority);
    message.body() = request.body;
    message.prepare_payload();
    auto& parser = connection->parser.emplace();
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(kMaxBodyBytes);
    parser.skip(request.method == "HEAD");
    http::write(connection->socket, message);
    http::read_header(connection->socket, connection->buffer, parser);
    return HttpResponse{
        .status = parser.get().result_int(),
        .headers = HeadersOf(parser.get()),
        .rest = [connection](const BodySink& sink) { return ReadBody(*connection, sink); }};
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(absl::StrCat(url.authority, ": ", error.code().message()));
  }
}

absl::StatusOr<HttpResponse> FetchWhole(const HttpRequest& request) {
  absl::StatusOr<HttpResponse> response = Fetch(request);
  if (!response.ok()) return response;
  std::string& body = response->body.emplace_back();
  absl::Status status =
      std::exchange(response->rest, nullptr)([&body](const std::string& piece) { body += piece; });
  if (!status.ok()) return status;
  return response;
}

absl::Status Serve(uint16_t port, const std::function<void(uint16_t)>& on_listening,
                   const HttpHandler& handler) {
  asio::io_context context;
  Tcp::acceptor acceptor(context);
  try {
    acceptor = Tcp::acceptor(context, {asio::ip::address_v4::loopback(), port});
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on 127.0.0.1:", port, ": ", error.code().message()));
  }
  on_listening(acceptor.local_endpoint().port());
  while (true) {
    try {
      std::thread(ServeConnection, acceptor.accept(), std::cref(handler)).detach();
    } catch (const std::exception& error) {
      // Out of descriptors or threads: some return as connections close.
      std::cerr << program_invocation_short_name << ": " << error.what() << '\n';
      absl::SleepFor(absl::Milliseconds(100));
    }
  }
}

}  // namespace perch::fakes
