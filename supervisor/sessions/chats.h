#pragma once

#include <string>
#include <vector>

#include "policy/knowledge_choice.h"
#include "supervisor/sessions/result.h"
#include "supervisor/sessions/scheduler.h"
#include "supervisor/sessions/services.h"

namespace perch {

// Opens, continues and closes chats. For the loop's thread only.
class Chats {
 public:
  Chats(Services& services, const Scheduler& scheduler)
      : services_(services), scheduler_(scheduler) {}

  // Puts a new session into its chat, opening that if need be, and gives it the chat's worktree.
  // FAILED_PRECONDITION if the chat has another agent or workspace. With a chat or without, this is
  // also where DecideBypass is applied, since a chat's purposes change only here.
  // The caller saves the chat.
  struct Joined {
    store::v1::ChatRecord record;
    // No session has been given to its agent before.
    bool is_new = false;
  };
  absl::StatusOr<std::optional<Joined>> Join(store::v1::SessionRecord& record,
                                             const std::optional<Purposes>& parent) const;
  // Records what the next turn needs from the one that has ended.
  absl::Status EndTurn(const Result& result, Batch& batch) const;

  absl::StatusOr<v1::Chat> Close(const std::string& tenant, const std::string& name);
  // Closes the chats that have been idle for too long, now and from now on, each at most a
  // hundredth of the timeout late.
  void CloseIdleChats();
  // Removes what an earlier daemon could not, of the chats that it closed.
  void CleanUpClosedChats();

 private:
  // With one sync for all of them.
  absl::Status CloseAll(const std::vector<store::v1::ChatRecord>& chats);
  void CleanUpInBackground(const store::v1::ChatRecord& chat);

  Services& services_;
  const Scheduler& scheduler_;
  Pending next_sweep_;
};

}  // namespace perch
