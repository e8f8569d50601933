find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

optatlas_library(test_support support optatlas_report optatlas_workloads GTest::gmock)

foreach(area stats trace drift diagnose forecast advise atlas report)
  optatlas_test(lib/${area})
endforeach()
optatlas_test(workloads)
optatlas_test(client/readers optatlas_readers)
add_subdirectory(fuzz)

optatlas_library(service_support service_support optatlas_program)
optatlas_test(server optatlas_core optatlas_service_support)
optatlas_test(client/cpp optatlas_client optatlas_service_support)
optatlas_test(e2e optatlas_client optatlas_service_support)
target_compile_definitions(e2e_test PRIVATE OPTATLAS_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
add_dependencies(e2e_test optatlas optatlas-server)

add_executable(optatlas-bench EXCLUDE_FROM_ALL
  bench/library_bench.cc bench/limits.cc bench/load.cc bench/main.cc)
target_link_libraries(optatlas-bench optatlas_client optatlas_rpc optatlas_program)

if(OPTATLAS_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz_handlers server/handlers_fuzz_test.cc server/core_fixture.cc)
  target_link_libraries(fuzz_handlers optatlas_core optatlas_service_support GTest::gmock)
  target_link_options(fuzz_handlers PRIVATE -fsanitize=fuzzer)
endif()

if(NOT OPTATLAS_SANITIZE)
  add_test(NAME Install.AUsersProjectBuildsAndTheProgramsRunOutsideTheCheckout
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh ${PROJECT_BINARY_DIR})
endif()
# Never built here; this tells the linter how the examples compile.
add_library(examples OBJECT EXCLUDE_FROM_ALL ../examples/in_process_solver.cc ../examples/logged_solver.cc)
target_include_directories(examples PRIVATE ../client/cpp/include)
target_link_libraries(examples optatlas_client)
