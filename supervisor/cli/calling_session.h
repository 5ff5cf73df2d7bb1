// The session that this process runs in, and the Memory and Context that it may see.
#pragma once

#include <google/protobuf/repeated_field.h>

#include <optional>
#include <string>

#include "policy/home.h"
#include "policy/knowledge_choice.h"
#include "supervisor/client/client.h"

namespace perch {

// As PERCH_SESSION_ID names it.
class CallingSession {
 public:
  explicit CallingSession(const Home& home);

  const std::string& id() const { return id_; }

  // Absent if this process runs in no session of `tenant`.
  absl::StatusOr<std::optional<v1::Session>> Find(Client& client, const std::string& tenant) const;

  // The purposes that it selected. Absent if this process runs in no session of the daemon's. One
  // of another tenant has none in `tenant`.
  absl::StatusOr<std::optional<Purposes>> LookUp(Client& client, const std::string& tenant) const;

 private:
  std::string id_;
  bool is_in_home_;
};

// Decides what one request of the caller's may show. It looks the caller up at most once, and only
// for content that has a purpose.
class PurposeGuard {
 public:
  PurposeGuard(const CallingSession& caller, Client& client, const std::string& tenant)
      : caller_(caller), client_(client), tenant_(tenant) {}

  // Fails, with the cause, unless the caller is known to be outside any session or to have selected
  // each of `purposes`.
  absl::Status Check(const google::protobuf::RepeatedPtrField<std::string>& purposes);

 private:
  const CallingSession& caller_;
  Client& client_;
  const std::string& tenant_;
  std::optional<absl::StatusOr<std::optional<Purposes>>> selected_;
};

}  // namespace perch
