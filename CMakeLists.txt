cmake_minimum_required(VERSION 3.22)
project(optatlas VERSION 0.1.0 LANGUAGES C CXX)

option(OPTATLAS_TESTS "Build the tests" ON)
set(OPTATLAS_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Fused multiply-adds would make a replayed report depend on the processor.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -fno-semantic-interposition -fno-math-errno)
if(OPTATLAS_SANITIZE)
  add_compile_options(-fsanitize=${OPTATLAS_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${OPTATLAS_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(lib)
add_subdirectory(workloads)
add_subdirectory(client)
if(OPTATLAS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
