perch_library(perch_policy SOURCES agent.cc environment.cc git_url.cc home.cc DEPENDS perch_base)

perch_library(perch_config
  SOURCES access_config.cc cluster_config.cc config.cc config_edit.cc config_table.cc default_prices.cc knowledge_choice.cc
          knowledge_config.cc path_choice.cc prices.cc roles.cc
  DEPENDS perch_policy perch_proto tomlplusplus::tomlplusplus)
# The gateway needs only these, and in a batch they would make it load toml++.
set_source_files_properties(default_prices.cc prices.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_subdirectory(style)

perch_library(perch_style_choice SOURCES style/style_choice.cc
  DEPENDS perch_base perch_proto re2::re2 PkgConfig::CMARK)
