# Defines optatlas::client, and optatlas::report for the analysis alone.
enable_language(C)  # gRPC's own package looks for C libraries.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
