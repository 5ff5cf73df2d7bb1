perch_library(perch_policy SOURCES agent.cc environment.cc home.cc DEPENDS perch_base)

perch_library(perch_config
  SOURCES access_config.cc config.cc config_edit.cc config_table.cc default_prices.cc knowledge_choice.cc
          knowledge_config.cc path_choice.cc prices.cc roles.cc
  DEPENDS perch_policy perch_proto tomlplusplus::tomlplusplus)
add_subdirectory(style)

perch_library(perch_style_choice SOURCES style/style_choice.cc
  DEPENDS perch_base perch_proto re2::re2 PkgConfig::CMARK)
