#include "supervisor/sessions/event_reader.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "supervisor/sessions/lifecycle.h"

namespace perch {
namespace {

constexpr uint64_t kPieceBytes = 256 << 10;

}  // namespace

absl::StatusOr<std::unique_ptr<EventReader>> EventReader::Open(
    const Services& services, const v1::Session& session, const v1::WatchSessionRequest& request) {
  const std::optional<Agent> agent =
      request.raw() ? std::nullopt : FindAgent(session.spec().agent().name());
  const std::string scope = absl::StrCat(session.id(), agent ? "e" : "b");
  Cursor cursor;
  // The record of a session that went with its node has no output, nor the spec for that scope.
  if (!request.cursor().empty() && session.has_spec()) {
    const std::vector<absl::string_view> parts = absl::StrSplit(request.cursor(), '-');
    if (parts.size() != 5 || parts[0] != scope ||
        !absl::SimpleAtoi(parts[1], &cursor.stdout_offset) ||
        !absl::SimpleAtoi(parts[2], &cursor.events_sent) ||
        !absl::SimpleAtoi(parts[3], &cursor.stderr_offset) ||
        !absl::SimpleAtoi(parts[4], &cursor.phase)) {
      return absl::InvalidArgumentError(
          "the cursor is not from a watch of this session with the same `raw`");
    }
  }
  std::unique_ptr<EventReader> reader(new EventReader(services, scope, cursor));
  if (agent) reader->events_.emplace(*agent, cursor.stdout_offset);
  return reader;
}

absl::StatusOr<EventReader::Responses> EventReader::Next(const Progress& progress) {
  const v1::Session& session = *progress.session;
  const bool ended = IsTerminal(session.state());
  Responses responses;
  if (!ended) AddState(session, responses);
  while (responses.empty() &&
         (fed_ < progress.stdout_bytes || cursor_.stderr_offset < progress.stderr_bytes)) {
    // Both are read before the cursor moves, so that an error leaves it where it was.
    PERCH_ASSIGN_OR_RETURN(std::string out,
                           Read(session, v1::OUTPUT_STREAM_STDOUT, fed_, progress.stdout_bytes));
    PERCH_ASSIGN_OR_RETURN(std::string err, Read(session, v1::OUTPUT_STREAM_STDERR,
                                                 cursor_.stderr_offset, progress.stderr_bytes));
    fed_ += out.size();
    if (events_) {
      events_->Feed(out, EventSink(responses));
    } else {
      AddOutput(v1::OUTPUT_STREAM_STDOUT, std::move(out), responses);
    }
    AddOutput(v1::OUTPUT_STREAM_STDERR, std::move(err), responses);
  }
  if (ended && responses.empty()) {
    if (events_) events_->Finish(EventSink(responses));
    AddState(session, responses);
  }
  return responses;
}

absl::StatusOr<std::string> EventReader::Read(const v1::Session& session, v1::OutputStream stream,
                                              uint64_t offset, uint64_t end) {
  if (offset >= end) return "";
  const size_t length = std::min(kPieceBytes, end - offset);
  const bool is_stdout = stream == v1::OUTPUT_STREAM_STDOUT;
  if (IsTerminal(session.state())) {
    if (!sealed_.contains(stream)) {
      const v1::ArtifactRef& artifact = is_stdout ? session.stdout() : session.stderr();
      PERCH_ASSIGN_OR_RETURN(ArtifactReader reader,
                             services_.artifacts.Open(session.tenant(), artifact.ref()));
      sealed_.emplace(stream, std::move(reader));
    }
    return sealed_.at(stream).Read(offset, length);
  }
  const SessionDirectory directory = services_.DirectoryOf(session.id());
  PERCH_ASSIGN_OR_RETURN(
      const UniqueFd file,
      OpenFile(is_stdout ? directory.stdout_file() : directory.stderr_file(), O_RDONLY));
  PERCH_ASSIGN_OR_RETURN(std::string bytes, ReadAt(file.get(), offset, length));
  if (bytes.size() < length) return absl::DataLossError("the session's spool file was truncated");
  return bytes;
}

void EventReader::AddOutput(v1::OutputStream stream, std::string bytes, Responses& responses) {
  if (bytes.empty()) return;
  uint64_t& offset =
      stream == v1::OUTPUT_STREAM_STDOUT ? cursor_.stdout_offset : cursor_.stderr_offset;
  const uint64_t start = std::exchange(offset, offset + bytes.size());
  v1::Output& output = *Add(responses).mutable_event()->mutable_output();
  output.set_stream(stream);
  output.set_offset(start);
  output.set_data(std::move(bytes));
}

EventStream::Sink EventReader::EventSink(Responses& responses) {
  return [this, &responses](ParsedLine line, uint64_t end_offset) {
    while (cursor_.events_sent < line.events.size()) {
      v1::Event& event = line.events[cursor_.events_sent++];
      *Add(responses).mutable_event() = std::move(event);
    }
    cursor_.stdout_offset = end_offset;
    cursor_.events_sent = 0;
  };
}

void EventReader::AddState(const v1::Session& session, Responses& responses) {
  const uint32_t phase =
      std::hash<std::string>()(absl::StrCat(session.state(), " ", session.queue_reason(), " ",
                                            session.verifying(), session.wait_detail()));
  if (std::exchange(cursor_.phase, phase) != phase) *Add(responses).mutable_session() = session;
}

v1::WatchSessionResponse& EventReader::Add(Responses& responses) const {
  v1::WatchSessionResponse& response = responses.emplace_back();
  response.set_cursor(absl::StrCat(scope_, "-", cursor_.stdout_offset, "-", cursor_.events_sent,
                                   "-", cursor_.stderr_offset, "-", cursor_.phase));
  return response;
}

}  // namespace perch
