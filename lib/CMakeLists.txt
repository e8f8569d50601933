file(GLOB_RECURSE analysis_sources CONFIGURE_DEPENDS * ../proto/*)
add_custom_command(OUTPUT build_id.cc DEPENDS ${analysis_sources}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DCOMPILER=${CMAKE_CXX_COMPILER_ID}${CMAKE_CXX_COMPILER_VERSION}
          -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/build_id.cc
          -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake)

optatlas_library(base base optatlas_proto absl::status absl::statusor absl::strings
                 absl::str_format absl::flat_hash_map absl::function_ref absl::time)
target_sources(optatlas_base PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/build_id.cc)
optatlas_library(stats stats optatlas_base Eigen3::Eigen)
optatlas_library(trace trace optatlas_base)
optatlas_library(drift drift optatlas_trace optatlas_stats)
# Each as one unit, so that the work for a point is inlined into one function.
set_target_properties(optatlas_trace optatlas_drift PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Pairing up the detectors' sums makes each wait for the other.
target_compile_options(optatlas_drift PRIVATE -fno-tree-slp-vectorize)
optatlas_library(diagnose diagnose optatlas_trace optatlas_stats)
optatlas_library(forecast forecast optatlas_trace optatlas_stats)
add_subdirectory(atlas)
optatlas_library(advise advise optatlas_forecast)
optatlas_library(report report optatlas_drift optatlas_diagnose optatlas_advise optatlas_atlas)
add_subdirectory(report/page)
