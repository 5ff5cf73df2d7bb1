#pragma once

#include <optional>
#include <string>

#include "etcd/etcd.pb.h"

namespace perch {

// The first key after all that start with `prefix`, whose last byte must not be 0xff.
inline std::string EndOfPrefix(std::string prefix) {
  ++prefix.back();
  return prefix;
}

// Builds one of etcd's transactions. Its steps run if every condition holds.
class Txn {
 public:
  // A `revision` of 0 means that there is no such key.
  Txn& IfUnchanged(const std::string& key, int64_t revision) {
    etcd::Condition& condition = *message_.add_conditions();
    condition.set_key(key);
    if (revision == 0) {
      condition.set_subject(etcd::Condition::CREATE_REVISION);
      condition.set_create_revision(0);
    } else {
      condition.set_subject(etcd::Condition::MOD_REVISION);
      condition.set_mod_revision(revision);
    }
    return *this;
  }
  // No key under `prefix` was put after `revision`.
  Txn& IfNoneNewer(const std::string& prefix, int64_t revision) {
    etcd::Condition& condition = *message_.add_conditions();
    condition.set_key(prefix);
    condition.set_end(EndOfPrefix(prefix));
    condition.set_relation(etcd::Condition::LESS);
    condition.set_subject(etcd::Condition::MOD_REVISION);
    condition.set_mod_revision(revision + 1);
    return *this;
  }

  Txn& Put(const std::string& key, const std::string& value, int64_t lease = 0) {
    etcd::Put& put = *message_.add_then()->mutable_put();
    put.set_key(key);
    put.set_value(value);
    put.set_lease(lease);
    return *this;
  }
  Txn& Delete(const std::string& key, const std::string& end = "") {
    etcd::Delete& erase = *message_.add_then()->mutable_erase();
    erase.set_key(key);
    erase.set_end(end);
    return *this;
  }
  Txn& Get(const std::string& key) {
    message_.add_then()->mutable_range()->set_key(key);
    return *this;
  }
  // The first `limit` keys from `first` that are below `end`, now or as of `revision`.
  Txn& List(const std::string& first, const std::string& end, int limit, int64_t revision = 0) {
    etcd::Range& range = *message_.add_then()->mutable_range();
    range.set_key(first);
    range.set_end(end);
    range.set_limit(limit);
    range.set_revision(revision);
    return *this;
  }
  // A step for when a condition fails.
  Txn& ElseGet(const std::string& key) {
    message_.add_otherwise()->mutable_range()->set_key(key);
    return *this;
  }

  const etcd::Transaction& message() const { return message_; }

 private:
  etcd::Transaction message_;
};

// What the Get at step `index` found. For a missing key, an entry whose revisions are 0.
inline const etcd::Entry& EntryAt(const etcd::Outcome& outcome, int index) {
  const bool is_there =
      index < outcome.results_size() && outcome.results(index).range().entries_size() > 0;
  return is_there ? outcome.results(index).range().entries(0) : etcd::Entry::default_instance();
}

// A value that cannot be parsed reads as an empty one, which names no node.
template <typename Message>
Message ValueAs(const etcd::Entry& entry) {
  Message message;
  return message.ParseFromString(entry.value()) ? message : Message();
}

}  // namespace perch
