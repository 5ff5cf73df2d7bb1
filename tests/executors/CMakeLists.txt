perch_test(agent_events_test
  SOURCES agents/event_stream_test.cc agents/outcome_test.cc agents/parsers_test.cc
          agents/transcript_test.cc
  DEPENDS perch_agent_events)
perch_test(agent_launch_test
  SOURCES agents/installation_test.cc agents/invocation_test.cc agents/model_route_test.cc
  DEPENDS perch_agent_launch tomlplusplus::tomlplusplus)

perch_test(keeper_test SOURCES keeper_test.cc DEPENDS perch_keeper_core)
