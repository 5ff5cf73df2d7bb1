perch_library(perch_workspace
  SOURCES checkout.cc commits.cc file_tree.cc git.cc snapshot.cc worktrees.cc
  DEPENDS perch_base perch_proto)
