perch_library(perch_sessions
  SOURCES canary_reading.cc chat_styles.cc chats.cc draft.cc event_reader.cc journal.cc keeper_link.cc launch_plan.cc lifecycle.cc
          manager.cc node_output.cc overview.cc purge.cc request.cc result.cc retention.cc runner.cc
          scheduler.cc sealer.cc
          services.cc session_index.cc session_knowledge.cc session_path.cc
          session_style.cc session_traffic.cc session_user.cc
          session_projection.cc session_repository.cc session_worktree.cc usage.cc
  DEPENDS perch_access perch_agent_events perch_agent_launch perch_config perch_event_loop perch_keeper_protocol
          perch_canaries perch_caveman perch_gateway_files perch_knowledge_files
          perch_pin_check perch_projection perch_store perch_filler perch_style_choice perch_style_texts
          perch_telemetry perch_workspace)
perch_precompile(perch_sessions)
