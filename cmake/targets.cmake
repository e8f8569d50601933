# optatlas_library(NAME DIR [LINKS...]): the static library optatlas_NAME from the sources in DIR.
function(optatlas_library name dir)
  file(GLOB sources CONFIGURE_DEPENDS ${dir}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(optatlas_${name} STATIC ${sources})
  target_compile_features(optatlas_${name} PUBLIC cxx_std_20)
  target_include_directories(optatlas_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/optatlas>)
  target_link_libraries(optatlas_${name} PUBLIC ${ARGN})
endfunction()

# optatlas_test(DIR [LINKS...]): one test program from the sources in tests/DIR, named after it:
# lib/trace gives lib_trace_test.
function(optatlas_test dir)
  string(REPLACE "/" "_" name ${dir}_test)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${dir}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Tests spend their time in the libraries; optimising them only slows the build.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE OPTATLAS_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name} PRIVATE optatlas_test_support GTest::gmock_main ${ARGN})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()
