perch_library(perch_corpus
  SOURCES data_recipes.cc generator.cc run_recipes.cc source_recipes.cc user_scenarios.cc
  DEPENDS perch_config)
