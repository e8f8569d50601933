# The ledger's data files become string constants.
foreach(layer ledger deep_learning moves)
  file(READ ${layer}.textproto ${layer})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layer}.textproto)
endforeach()
configure_file(ledger_data.cc.in ledger_data.cc @ONLY)

optatlas_library(atlas . optatlas_trace optatlas_stats)
target_sources(optatlas_atlas PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/ledger_data.cc)
