#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "executors/agents/event_stream.h"
#include "perch/v1/session_service.pb.h"
#include "supervisor/sessions/progress.h"
#include "supervisor/sessions/services.h"

namespace perch {

// One watch's place in a session. Events are derived from the durable output whenever they are
// asked for, so they need no storage, and a cursor means the same to every daemon.
class EventReader {
 public:
  // INVALID_ARGUMENT if the request's cursor is not from a watch of this session in the same mode.
  static absl::StatusOr<std::unique_ptr<EventReader>> Open(const Services& services,
                                                           const v1::Session& session,
                                                           const v1::WatchSessionRequest& request);

  // A watch from the result reports the session's state again, even if that has not changed.
  static std::string WithoutState(const std::string& cursor) {
    return cursor.empty() ? "" : cursor.substr(0, cursor.rfind('-') + 1) + "0";
  }

  // The next few responses within `progress`, or none once it has caught up. It blocks. NOT_FOUND
  // means that the session was sealed meanwhile: call it again with the newer progress.
  absl::StatusOr<std::vector<v1::WatchSessionResponse>> Next(const Progress& progress);

 private:
  struct Cursor {
    // For an agent, the start of a line.
    uint64_t stdout_offset = 0;
    // How many of that line's events were sent.
    uint64_t events_sent = 0;
    uint64_t stderr_offset = 0;
    // A hash of the state that was last reported, and of what the session was waiting for.
    uint64_t phase = 0;
  };
  using Responses = std::vector<v1::WatchSessionResponse>;

  EventReader(const Services& services, std::string scope, const Cursor& cursor)
      : services_(services),
        scope_(std::move(scope)),
        cursor_(cursor),
        fed_(cursor.stdout_offset) {}

  absl::StatusOr<std::string> Read(const v1::Session& session, v1::OutputStream stream,
                                   uint64_t offset, uint64_t end);
  void AddOutput(v1::OutputStream stream, std::string bytes, Responses& responses);
  EventStream::Sink EventSink(Responses& responses);
  void AddState(const v1::Session& session, Responses& responses);
  v1::WatchSessionResponse& Add(Responses& responses) const;

  const Services& services_;
  // Ties a cursor to its session and mode.
  const std::string scope_;
  Cursor cursor_;
  // How far stdout has been read, which is past the cursor inside an unfinished line.
  uint64_t fed_;
  std::optional<EventStream> events_;
  // By stream, once the session is sealed.
  std::map<v1::OutputStream, ArtifactReader> sealed_;
};

}  // namespace perch
