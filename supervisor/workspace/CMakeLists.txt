perch_library(perch_workspace
  SOURCES cache_directory.cc checkout.cc commits.cc fetched_repository.cc file_tree.cc git.cc snapshot.cc
          tether.cc worktrees.cc
  DEPENDS perch_base perch_policy perch_proto)
