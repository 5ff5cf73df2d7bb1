perch_library(perch_workspace
  SOURCES checkout.cc git.cc worktrees.cc
  DEPENDS perch_base perch_proto)
