#include "tests/fakes/provider/server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <iostream>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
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

HttpRequest Convert(http::request<http::string_body> message) {
  HttpRequest request{.method = std::string(message.method_string()),
                      .target = std::string(message.target()),
                      .body = std::move(message.body())};
  for (const auto& field : message) {
    request.headers[absl::AsciiStrToLower(std::string(field.name_string()))] =
        std::string(field.value());
  }
  return request;
}

void Send(Tcp::socket& socket, const HttpResponse& response, bool keep_alive, bool with_body) {
  http::response<http::empty_body> head;
  head.result(response.status);
  for (const auto& [name, value] : response.headers) head.set(name, value);
  head.keep_alive(keep_alive);
  const bool chunked = response.drop || response.body.size() != 1;
  if (chunked) {
    head.chunked(true);
  } else {
    head.content_length(response.body.front().size());
  }
  http::response_serializer<http::empty_body> serializer(head);
  http::write_header(socket, serializer);
  if (!with_body) return;
  if (!chunked) {
    asio::write(socket, asio::buffer(response.body.front()));
    return;
  }
  for (const std::string& piece : response.body) {
    asio::write(socket, http::make_chunk(asio::buffer(piece)));
  }
  if (!response.drop) asio::write(socket, http::make_chunk_last());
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
  Send(socket, response, keep_alive, /*with_body=*/request.method != "HEAD");
  return keep_alive && !response.drop;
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
    std::cerr << "perch-fake-provider: " << error.what() << '\n';
  }
}

}  // namespace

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
      std::cerr << "perch-fake-provider: " << error.what() << '\n';
      absl::SleepFor(absl::Milliseconds(100));
    }
  }
}

}  // namespace perch::fakes
