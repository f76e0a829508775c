cudaguard_part(inline_checks cudaguard_shadow cudaguard_instrument nlohmann_json::nlohmann_json)
if(NOT EXISTS ${PROJECT_SOURCE_DIR}/instrument/rewriter.cc)
  target_sources(cudaguard_inline_checks PRIVATE interim/no_rewriter.cc)
endif()
