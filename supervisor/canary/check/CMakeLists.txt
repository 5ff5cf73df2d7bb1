perch_library(perch_check
  SOURCES check.cc corpus_check.cc live_smoke.cc privacy_checks.cc proxy_checks.cc rig.cc scratch.cc
          session_checks.cc wire.cc
  DEPENDS perch_canary perch_client perch_config perch_corpus perch_proxies re2::re2)
perch_precompile(perch_check)
