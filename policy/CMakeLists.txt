perch_library(perch_policy SOURCES agent.cc environment.cc home.cc DEPENDS perch_base)
