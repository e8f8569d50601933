find_package(PkgConfig REQUIRED)
pkg_check_modules(TextLibraries REQUIRED IMPORTED_TARGET icu-uc re2)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(event ${generated}/client/readers/event.pb)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${event}.cc ${event}.h DEPENDS event.proto
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/event.proto)
# Linting builds only optatlas_proto, and needs this header too.
add_custom_target(optatlas_event_proto DEPENDS ${event}.h)
add_dependencies(optatlas_proto optatlas_event_proto)

optatlas_library(readers . optatlas_trace absl::flat_hash_map absl::time)
# As one unit, so that the work for a record is inlined.
set_target_properties(optatlas_readers PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(point_maker.cc step_clock.cc PROPERTIES UNITY_GROUP points)
if(OPTATLAS_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(optatlas_readers PRIVATE
    -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/ignored.txt)
endif()
target_sources(optatlas_readers PRIVATE ${event}.cc)
target_include_directories(optatlas_readers SYSTEM PRIVATE
  ${generated} ${CSV_INCLUDE_DIR} ${FAST_FLOAT_INCLUDE_DIR} ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(optatlas_readers PRIVATE PkgConfig::TextLibraries ${CSV_LIBRARY})
