perch_test(sessions_test
  SOURCES journal_test.cc lifecycle_test.cc scheduler_test.cc
  DEPENDS perch_sessions)
