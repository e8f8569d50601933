find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

optatlas_library(test_support support optatlas_report optatlas_workloads GTest::gmock)

foreach(area stats trace drift diagnose forecast advise atlas report)
  optatlas_test(lib/${area})
endforeach()
optatlas_test(workloads)
optatlas_test(client/readers optatlas_readers)
add_subdirectory(fuzz)
