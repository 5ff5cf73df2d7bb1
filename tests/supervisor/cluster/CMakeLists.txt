perch_test(cluster_test
  SOURCES merging_test.cc placement_test.cc
  DEPENDS perch_cluster)
