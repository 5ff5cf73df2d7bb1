// bench-fill JOURNAL TOTAL
// Copies the newest session of a stopped daemon's journal until TOTAL more are stored. Each copy
// takes the writes that a real session does, without their syncs.

#include "base/ids.h"
#include "supervisor/sessions/journal.h"

int main(int argc, char** argv) {
  namespace v1 = perch::v1;
  using perch::Journal;
  PERCH_CHECK(argc == 3);
  const std::unique_ptr<perch::Database> database = perch::Database::Open(argv[1]).value();
  const Journal journal(*database);
  auto record = journal.Load(journal.List("local", {}).value().sessions(0).id()).value();
  v1::Session& session = *record.mutable_session();
  for (int left = std::stoi(argv[2]); left > 0; --left) {
    session.set_id(perch::RandomId());
    session.set_key(session.id());
    session.mutable_create_time()->set_seconds(session.create_time().seconds() + 1);
    v1::SessionState previous = v1::SESSION_STATE_UNSPECIFIED;
    for (const v1::SessionState state : {v1::SESSION_STATE_QUEUED, v1::SESSION_STATE_STARTING,
                                         v1::SESSION_STATE_RUNNING, v1::SESSION_STATE_SUCCEEDED}) {
      perch::Batch batch;
      session.set_state(state);
      if (state == v1::SESSION_STATE_QUEUED) Journal::BindKey(session, "", batch);
      Journal::Save(record, std::exchange(previous, state), batch);
      PERCH_CHECK(database->Write(batch, perch::Durability::kBuffered).ok());
    }
  }
}
