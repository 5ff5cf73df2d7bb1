#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/database.h"
#include "perch/store/v1/access_records.pb.h"

namespace perch {

// One token, as the calls that use it share it. Safe to call from any thread.
class LiveToken {
 public:
  explicit LiveToken(store::v1::TokenRecord record) : record_(std::move(record)) {}

  const v1::Token& token() const { return record_.token(); }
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
class Tokens {
 public:
  // `database` must outlive this.
  explicit Tokens(Database& database) : database_(database) {}

  // Call it first.
  absl::Status Load();

  // On OK these two survive power loss.
  absl::StatusOr<v1::CreateTokenResponse> Create(const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::Token> Revoke(const std::string& name);

  v1::ListTokensResponse List() const;

  // By the SHA-256 of its secret or its certificate. UNAUTHENTICATED unless it is valid.
  absl::StatusOr<std::shared_ptr<LiveToken>> Find(const std::string& sha256) const;

 private:
  void Add(store::v1::TokenRecord record);

  Database& database_;
  // Held through a write to the disk, for which no lookup should wait.
  std::mutex change_mutex_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<LiveToken>> by_name_;
  std::map<std::string, std::shared_ptr<LiveToken>> by_sha256_;
};

}  // namespace perch
