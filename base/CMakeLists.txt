perch_library(perch_base
  SOURCES crash_point.cc environment.cc files.cc process.cc process_table.cc status.cc text.cc
          units.cc unix_socket.cc unix_user.cc user_file.cc
  DEPENDS absl::cleanup absl::status absl::statusor absl::str_format absl::strings absl::time)
set_source_files_properties(text.cc PROPERTIES COMPILE_OPTIONS -O2)

# Apart, so that the keeper links none of them.
perch_library(perch_hash SOURCES ids.cc sha256.cc verified_program.cc
  DEPENDS perch_base OpenSSL::Crypto)
perch_library(perch_database SOURCES database.cc outbox.cc DEPENDS perch_base ${ROCKSDB_LIBRARY})
perch_library(perch_event_loop SOURCES event_loop.cc
  DEPENDS perch_base Boost::headers Threads::Threads)
