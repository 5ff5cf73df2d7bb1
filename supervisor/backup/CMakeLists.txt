perch_library(perch_backup
  SOURCES backup.cc backup_file.cc restore.cc
  DEPENDS perch_sessions PkgConfig::ARCHIVE)
set_source_files_properties(backup.cc PROPERTIES
  COMPILE_DEFINITIONS PERCH_VERSION="${PROJECT_VERSION}")
