#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "base/database.h"
#include "perch/store/v1/access_records.pb.h"

namespace perch {

// Of the journal's keys. A token's name follows.
inline constexpr char kTokenPrefix[] = "token/";

// One token, as the calls that use it share it. Safe to call from any thread.
class LiveToken {
 public:
  explicit LiveToken(store::v1::TokenRecord record) : record_(std::move(record)) {}

  const v1::Token& token() const { return record_.token(); }
  const std::string& id() const { return token().id(); }
  const std::string& sha256() const { return record_.sha256(); }

  // UNAUTHENTICATED once it is revoked or has expired.
  absl::Status CheckValid() const;
  // Counts a call, unless the token is over its rate. It may run ahead by a second's worth.
  absl::Status CountCall(uint32_t per_second, absl::Time now);
  // Counts a call as open for as long as the result lives.
  absl::StatusOr<std::shared_ptr<void>> OpenCall(uint32_t limit);

  void Revoke() { revoked_ = true; }

 private:
  const store::v1::TokenRecord record_;
  std::atomic<bool> revoked_ = false;
  std::mutex mutex_;
  // When the calls so far would all have been made at exactly the rate.
  absl::Time paid_until_;
  // Each open call holds a copy.
  const std::shared_ptr<void> open_calls_ = std::make_shared<char>();
};

// All tokens, of which only hashes are stored. Safe to call from any thread.
class TokenRegistry {
 public:
  // `database` must outlive this.
  explicit TokenRegistry(Database& database) : database_(database) {}

  // Call it first.
  absl::Status Load();

  // Makes the token of `name` what the database now says.
  absl::Status Refresh(const std::string& name);

  // Refuses every token but these from now on, whatever the database says.
  void RevokeAllBut(const std::set<std::string>& ids);

  // For one thread at a time. What `write` takes must be in the database when it returns OK.
  absl::StatusOr<v1::CreateTokenResponse> Create(const v1::CreateTokenRequest& request,
                                                 const BatchWriter& write);
  absl::StatusOr<v1::Token> Revoke(const std::string& name, const BatchWriter& write);

  v1::ListTokensResponse List() const;

  // Both return UNAUTHENTICATED unless it is valid. `sha256` is that of its secret or certificate.
  absl::StatusOr<std::shared_ptr<LiveToken>> FindByHash(const std::string& sha256) const;
  absl::StatusOr<std::shared_ptr<LiveToken>> FindById(const std::string& id) const;

 private:
  using Index = std::map<std::string, std::shared_ptr<LiveToken>>;

  // With `mutex_` held.
  void Add(store::v1::TokenRecord record);
  absl::Status CheckRoomFor(const store::v1::TokenRecord& record) const;
  absl::StatusOr<std::shared_ptr<LiveToken>> FindIn(const Index& index,
                                                    const std::string& key) const;

  Database& database_;
  mutable std::mutex mutex_;
  Index by_name_;
  Index by_sha256_;
  Index by_id_;
};

}  // namespace perch
