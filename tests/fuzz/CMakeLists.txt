option(OPTATLAS_FUZZ "Build the libFuzzer targets; needs clang" OFF)

if(NOT OPTATLAS_FUZZ)
  # Keeps the source compiling, and known to clang-tidy.
  add_library(fuzz_readers OBJECT readers_fuzz.cc)
  target_compile_definitions(fuzz_readers PRIVATE FUZZ_TARGET="lines")
  target_link_libraries(fuzz_readers PRIVATE optatlas_readers)
  return()
endif()

# Only the readers get the sanitizers: Debian's Protobuf and Abseil are built without them.
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(optatlas_readers PRIVATE ${sanitizers} -fsanitize=fuzzer-no-link -O1 -g1
  -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/ignored.txt)
target_link_options(optatlas_readers INTERFACE ${sanitizers})
foreach(target table json lines events)
  add_executable(fuzz_${target} readers_fuzz.cc)
  target_compile_definitions(fuzz_${target} PRIVATE FUZZ_TARGET="${target}")
  target_link_libraries(fuzz_${target} PRIVATE optatlas_readers)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
