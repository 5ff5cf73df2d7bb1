#include "base/outbox.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace perch {

Outbox::Outbox(Database& database, std::string prefix, Filter wants, std::function<void()> wake)
    : database_(database),
      prefix_(std::move(prefix)),
      wants_(std::move(wants)),
      wake_(std::move(wake)) {
  database.AddFollower(*this);
}

void Outbox::Extend(const Batch& batch, Batch& more) {
  for (const Batch::Change& change : batch.changes) {
    if (!wants_(change)) continue;
    more.Put(
        absl::StrCat(prefix_, SortableTime(absl::Now()), absl::Hex(serial_++, absl::kZeroPad8)),
        change.key);
  }
}

absl::StatusOr<std::vector<Outbox::Note>> Outbox::Peek(size_t count) const {
  PERCH_ASSIGN_OR_RETURN(const auto entries, database_.Range(prefix_, "", "\xff", count));
  std::vector<Note> notes;
  notes.reserve(entries.size());
  for (const auto& [name, key] : entries) notes.push_back({name, key});
  return notes;
}

absl::Status Outbox::Remove(const std::vector<Note>& notes) {
  Batch batch;
  for (const Note& note : notes) batch.CancelPut(prefix_ + note.name);
  return notes.empty() ? absl::OkStatus() : database_.Write(batch, Durability::kBuffered);
}

absl::Status Outbox::NoteAll(const std::string& prefix) {
  for (std::string after;;) {
    PERCH_ASSIGN_OR_RETURN(auto entries, database_.Range(prefix, after, "\xff", 200));
    if (entries.empty()) return absl::OkStatus();
    after = entries.back().rest;
    Batch page;
    for (Database::Entry& entry : entries) page.Put(prefix + entry.rest, std::move(entry.value));
    Batch notes;
    Extend(page, notes);
    PERCH_RETURN_IF_ERROR(database_.Write(notes, Durability::kBuffered));
    wake_();
  }
}

absl::StatusOr<uint64_t> Outbox::Count() const {
  uint64_t count = 0;
  PERCH_RETURN_IF_ERROR(database_.Scan(prefix_, "", [&count](absl::string_view, absl::string_view) {
    ++count;
    return true;
  }));
  return count;
}

}  // namespace perch
