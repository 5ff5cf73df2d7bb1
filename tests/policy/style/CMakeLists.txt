perch_test(style_texts_test
  SOURCES prose_test.cc texts_test.cc
  DEPENDS perch_memory_file perch_style_texts)
