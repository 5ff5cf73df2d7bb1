perch_test(corpus_test
  SOURCES corpus_test.cc
  DEPENDS perch_corpus perch_excerpt perch_hash)
