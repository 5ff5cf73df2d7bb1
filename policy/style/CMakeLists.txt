# The gateway links this, so it stays free of the config.
perch_library(perch_filler SOURCES filler.cc DEPENDS absl::strings)

perch_library(perch_style_texts SOURCES checkout.cc style_texts.cc
  DEPENDS perch_base perch_proto re2::re2 PkgConfig::YAML)

perch_library(perch_memory_file SOURCES memory_file.cc
  DEPENDS perch_base perch_filler PkgConfig::CMARK re2::re2)
