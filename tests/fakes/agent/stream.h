#pragma once

#include <unistd.h>

#include <memory>
#include <string>
#include <utility>

#include "tests/fakes/agent/conversation.h"
#include "tests/fakes/agent/dialogue.h"
#include "tests/fakes/agent/process.h"
#include "tests/fakes/agent/script.h"
#include "tests/fakes/json.h"

namespace perch::fakes {

// How a CLI ends when it receives SIGINT or SIGTERM.
struct StopBehaviour {
  bool kills_tool = false;
  bool dies_by_signal = false;
  int exit_code = 0;
};

// Prints what happens in one CLI's format. Each call has written its events to
// stdout when it returns.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void Start() = 0;
  virtual void Say(const std::string& text) = 0;
  virtual void CommandStarted(const std::string& command) = 0;
  virtual void CommandEnded(const std::string& command, const ShellResult& result) = 0;
  virtual void CommandDenied(const std::string& command) = 0;
  virtual void ToolCalled(const ToolCall& call, const ToolOutput& output) = 0;
  // `file.path` is absolute.
  virtual void FileWritten(const step::Write& file, bool existed) = 0;
  // What the CLI prints while it retries a failing request.
  virtual void Retrying(Failure failure) = 0;

  // The final event of a failed or a successful run.
  virtual void Fail(Failure failure) = 0;
  virtual void Finish() = 0;

  virtual StopBehaviour Stop(int signal) = 0;

  // Gives the next tool call the id that it has on the wire.
  void NameNextCall(std::string id) { next_call_id_ = std::move(id); }

 protected:
  std::string TakeCallId(const std::string& otherwise) {
    return next_call_id_.empty() ? otherwise : std::exchange(next_call_id_, "");
  }

  static void PrintLine(const Json& event) { WriteOrExit(STDOUT_FILENO, Dump(event) + "\n"); }

 private:
  std::string next_call_id_;
};

// `conversation` must outlive the stream.
std::unique_ptr<Stream> NewClaudeStream(const Conversation& conversation, std::string model,
                                        std::string directory);
std::unique_ptr<Stream> NewCodexStream(const Conversation& conversation);
std::unique_ptr<Stream> NewOpenCodeStream(const Conversation& conversation);

}  // namespace perch::fakes
