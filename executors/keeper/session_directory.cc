#include "executors/keeper/session_directory.h"

#include <fcntl.h>

#include "base/format_version.h"
#include "executors/keeper/channel.h"

namespace perch {
namespace {

// Nothing if the file is missing. A damaged one reads as an empty message.
template <typename Message>
absl::StatusOr<std::optional<Message>> ReadMessage(const std::string& path) {
  const absl::StatusOr<std::string> content = ReadFile(path, 1 << 20);
  if (absl::IsNotFound(content.status())) return std::nullopt;
  PERCH_RETURN_IF_ERROR(content.status());
  Message message;
  if (!message.ParseFromString(*content)) message.Clear();
  PERCH_RETURN_IF_ERROR(CheckVersion(path, message.protocol_version(), kKeeperProtocolVersion));
  return message;
}

}  // namespace

absl::Status SessionDirectory::CreateStartMarker() const {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd marker,
                         OpenFile(marker_file(), O_WRONLY | O_CREAT | O_EXCL));
  absl::Status status = [&] {
    PERCH_RETURN_IF_ERROR(WriteFile(stdout_file(), ""));
    PERCH_RETURN_IF_ERROR(WriteFile(stderr_file(), ""));
    PERCH_RETURN_IF_ERROR(SyncFile(marker.get()));
    PERCH_RETURN_IF_ERROR(SyncDirectory(path_));
    // The marker is only as durable as the name of the directory that holds it.
    return SyncDirectory(ParentOf(path_));
  }();
  if (!status.ok()) unlink(marker_file().c_str());
  return status;
}

void SessionDirectory::AnnotateStartMarker(const keeper::v1::StartMarker& fields) const {
  const absl::StatusOr<UniqueFd> marker = OpenFile(marker_file(), O_WRONLY | O_APPEND);
  if (marker.ok()) WriteAll(marker->get(), fields.SerializeAsString()).IgnoreError();
}

absl::StatusOr<std::optional<keeper::v1::StartMarker>> SessionDirectory::ReadStartMarker() const {
  return ReadMessage<keeper::v1::StartMarker>(marker_file());
}

absl::Status SessionDirectory::PublishExit(const keeper::v1::Exit& exit) const {
  return PublishFile(exit_file(), exit.SerializeAsString());
}

absl::StatusOr<std::optional<keeper::v1::Exit>> SessionDirectory::ReadExit() const {
  PERCH_ASSIGN_OR_RETURN(auto exit, ReadMessage<keeper::v1::Exit>(exit_file()));
  if (exit && !exit->has_executor()) exit.reset();
  return exit;
}

}  // namespace perch
