perch_test(policy_test
  SOURCES config_test.cc environment_test.cc git_url_test.cc knowledge_choice_test.cc prices_test.cc
          style_choice_test.cc
  DEPENDS perch_config perch_style_choice)
add_subdirectory(style)
