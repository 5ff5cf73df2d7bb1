#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/database.h"
#include "base/status.h"
#include "perch/store/v1/records.pb.h"
#include "policy/home.h"

namespace perch {

// Raised when an earlier release would misread the journal or the artifacts' files.
inline constexpr uint32_t kJournalVersion = 1;

// In a home: where a restore builds the store, and what that is called while it is moved into
// place.
inline constexpr char kRestoreDraftName[] = "restore.new";
inline constexpr char kRestoreReadyName[] = "restore.ready";

// The durable record of sessions, keys, chats, spending and the queue. Safe to call from any
// thread. Changes go into a batch, which the caller writes together with whatever else must be
// atomic with them. docs/formats.md lists the keys.
class Journal {
 public:
  // `database` must outlive this.
  explicit Journal(Database& database) : database_(database) {}

  // Refuses a home whose journal is of a later release, or whose restore was cut short. It changes
  // no byte, as opening the database would.
  static absl::Status CheckHome(const Home& home);
  // CheckHome, then opens or creates the database, then CheckFormat.
  static absl::StatusOr<std::unique_ptr<Database>> OpenDatabase(const Home& home);
  // Stamps a new database with the format's version, and refuses one from a later release.
  absl::Status CheckFormat() const;

  static void BindKey(const v1::Session& session, const std::string& spec_sha256, Batch& batch);
  absl::StatusOr<std::optional<store::v1::KeyRecord>> FindKey(const std::string& tenant,
                                                              const std::string& key) const;

  // `previous` is the state that the session was last saved in, or UNSPECIFIED for a new one.
  static void Save(const store::v1::SessionRecord& record, v1::SessionState previous, Batch& batch);
  absl::StatusOr<store::v1::SessionRecord> Load(const std::string& id) const;
  // By id or a unique prefix of one. NOT_FOUND, or INVALID_ARGUMENT if several match.
  absl::StatusOr<store::v1::SessionRecord> Find(const std::string& tenant,
                                                const std::string& prefix) const;
  // Of every tenant.
  absl::StatusOr<std::vector<store::v1::SessionRecord>> LoadUnfinished() const;
  // The ids of the sessions of every tenant that are unfinished, or that their keys could launch.
  // It reads every session.
  absl::StatusOr<std::vector<std::string>> FindLaunchable() const;
  // The work for one page is bounded, however many sessions are stored.
  absl::StatusOr<v1::ListSessionsResponse> List(const std::string& tenant,
                                                const v1::ListSessionsRequest& request) const;

  // Leaves the session, which then has no claim to its key.
  static void UnbindKey(const v1::Session& session, Batch& batch);
  // Deletes a session that has ended, and leaves its key.
  static void Forget(const v1::Session& session, Batch& batch);
  // Deletes a few of the sessions that ended before `time`, with their keys. Returns whether there
  // may be more. For the thread that claims keys only.
  absl::StatusOr<bool> ForgetSome(absl::Time time) const;

  // With no agent and no workspace yet.
  static store::v1::ChatRecord NewChat(const std::string& tenant, const std::string& name);
  static void SaveChat(const store::v1::ChatRecord& record, Batch& batch);
  // Frees its name. The record stays among the closed chats until it is forgotten.
  static void CloseChat(const store::v1::ChatRecord& record, Batch& batch);
  static void ForgetClosedChat(const store::v1::ChatRecord& record, Batch& batch);
  absl::StatusOr<std::optional<store::v1::ChatRecord>> FindChat(const std::string& tenant,
                                                                const std::string& name) const;
  absl::StatusOr<v1::ListChatsResponse> ListChats(const std::string& tenant,
                                                  const v1::ListChatsRequest& request) const;
  // Of every tenant.
  absl::StatusOr<std::vector<store::v1::ChatRecord>> LoadChats() const;
  absl::StatusOr<std::vector<store::v1::ChatRecord>> LoadClosedChats() const;

  static void SaveQueue(const store::v1::QueueRecord& record, Batch& batch);
  absl::StatusOr<store::v1::QueueRecord> LoadQueue() const;

  static void SaveSpend(const std::string& tenant, const std::string& day, int64_t micros,
                        Batch& batch);
  absl::StatusOr<int64_t> LoadSpend(const std::string& tenant, const std::string& day) const;

 private:
  Database& database_;
};

}  // namespace perch
