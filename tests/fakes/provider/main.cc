// perch-fake-provider: a scripted model provider on loopback.

#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdint>
#include <iostream>
#include <string>
#include <utility>

#include "tests/fakes/provider/provider.h"
#include "tests/fakes/provider/script.h"
#include "tests/fakes/wire/http.h"

namespace perch::fakes {
namespace {

constexpr const char* kReplyHelp =
    R"(Each request that offers tools takes the next reply, and the last one repeats.
A reply is an object with text, shell, tool or status, and any of the others:
  "text": "Done."                 The assistant's text, or an error's message
  "shell": "COMMAND"              A call of the asking CLI's shell tool
  "tool": "NAME", "input": {}     A call of any tool
  "status": 429                   An HTTP error
  "headers": {"retry-after": 1}   More response headers
  "cut": "clean"                  End early; "drop" closes the connection
  "stop": "max_tokens"            The stop reason
  "delay": 2.5                    Seconds to wait before answering
  "usage": {"input_tokens": 1}    Also cache_read_tokens, cache_write_tokens
                                  and output_tokens)";

absl::Status Run(const std::string& script_path, uint16_t port, const Provider::Options& options) {
  absl::StatusOr<std::vector<Reply>> replies = LoadReplies(script_path);
  if (!replies.ok()) return replies.status();
  if (!options.log_path.empty()) {
    const int log = open(options.log_path.c_str(), O_WRONLY | O_CREAT, 0600);
    if (log < 0) {
      return absl::ErrnoToStatus(errno, "cannot open " + options.log_path);
    }
    close(log);
  }
  Provider provider(*std::move(replies), options);
  return Serve(
      port, [](uint16_t bound) { std::cout << "http://127.0.0.1:" << bound << '\n'
                                           << std::flush; },
      [&provider](const HttpRequest& request) { return provider.Handle(request); });
}

}  // namespace
}  // namespace perch::fakes

int main(int argc, char** argv) {
  std::string script_path;
  uint16_t port = 0;
  perch::fakes::Provider::Options options;

  CLI::App app(
      "Serves scripted Anthropic Messages, OpenAI Responses and Chat Completions replies on "
      "loopback.\nThe first line on stdout is its URL.",
      "perch-fake-provider");
  app.footer(perch::fakes::kReplyHelp);
  app.add_option("--script", script_path, "A file with a JSON list of replies")->required();
  app.add_option("--port", port, "The port; 0, the default, picks a free one");
  app.add_option("--log", options.log_path, "Append a JSON line per request, without credentials");
  app.add_option("--key", options.key, "Answer 401 to any other API key");
  app.add_flag("--by-turn", options.by_turn,
               "Choose the reply by the number of tool results in the request");
  std::string bill;
  app.add_option("--bill", bill, "script, or prefix for a prompt cache at four bytes a token")
      ->check(CLI::IsMember({"script", "prefix"}));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  options.bills_by_prefix = bill == "prefix";
  const absl::Status status = perch::fakes::Run(script_path, port, options);
  std::cerr << "perch-fake-provider: " << status.message() << '\n';
  return 2;
}
