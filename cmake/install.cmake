install(TARGETS optatlas optatlas-server COMPONENT programs)

set(libraries proto grpc base stats trace drift diagnose forecast advise atlas report common client)
foreach(library ${libraries})
  set_target_properties(optatlas_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS optatlas_${library} EXPORT optatlas)
endforeach()

# Headers include each other by their paths in the source tree, which go under optatlas/.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/optatlas)
install(DIRECTORY lib DESTINATION ${headers} FILES_MATCHING PATTERN *.h)
install(FILES client/cpp/client.h client/cpp/run.h DESTINATION ${headers}/client/cpp)
install(DIRECTORY client/cpp/include/optatlas/ proto/optatlas/ ${PROJECT_BINARY_DIR}/proto/optatlas/
        DESTINATION ${headers} FILES_MATCHING PATTERN *.h PATTERN *.proto)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(optatlasConfigVersion.cmake COMPATIBILITY SameMinorVersion)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/optatlas)
install(EXPORT optatlas NAMESPACE optatlas:: FILE targets.cmake DESTINATION ${package})
install(FILES cmake/optatlasConfig.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/optatlasConfigVersion.cmake DESTINATION ${package})
