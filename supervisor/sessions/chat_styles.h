#pragma once

#include <string>

#include "perch/store/v1/style_records.pb.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Each chat's level, its history and what was observed. Reads are safe from any thread, and changes
// are for the loop's thread only.
class ChatStyles {
 public:
  explicit ChatStyles(const Services& services) : services_(services) {}

  absl::StatusOr<v1::ChatStyle> Get(const std::string& tenant, const std::string& chat) const;
  absl::StatusOr<v1::ListChatStylesResponse> List(const std::string& tenant,
                                                  const v1::ListChatStylesRequest& request) const;

  // On OK it survives power loss.
  absl::StatusOr<v1::ChatStyle> Change(const std::string& tenant,
                                       const v1::ChangeChatStyleRequest& request) const;
  // Counts a chat's turn, or sets the level that its message asked for. Safe to repeat.
  absl::Status NoteResult(const store::v1::SessionRecord& ended, Batch& batch) const;
  static void Forget(const std::string& tenant, const std::string& chat, Batch& batch);

 private:
  using Record = store::v1::ChatStyleRecord;

  absl::StatusOr<Record> Load(const std::string& tenant, const std::string& chat) const;
  // With the level that is in force.
  v1::ChatStyle Shown(v1::ChatStyle style) const;
  void Store(v1::StyleLevel level, const std::string& session_id, v1::ChatStyle& style) const;

  const Services& services_;
};

}  // namespace perch
