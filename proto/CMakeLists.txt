set(out ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
foreach(proto ${protos})
  string(REPLACE ".proto" "" base ${out}/${proto})
  set(outputs ${base}.pb.cc ${base}.pb.h)
  set(plugin "")
  list(APPEND message_sources ${base}.pb.cc)
  if(base MATCHES "service$")
    list(APPEND outputs ${base}.grpc.pb.cc ${base}.grpc.pb.h)
    list(APPEND service_sources ${base}.grpc.pb.cc)
    set(plugin --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(OUTPUT ${outputs} DEPENDS ${protos}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} ${plugin} ${proto})
endforeach()

add_library(optatlas_proto STATIC ${message_sources})
target_include_directories(optatlas_proto SYSTEM PUBLIC
  $<BUILD_INTERFACE:${out}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(optatlas_proto PUBLIC protobuf::libprotobuf)

add_library(optatlas_grpc STATIC ${service_sources})
target_link_libraries(optatlas_grpc PUBLIC optatlas_proto gRPC::grpc++)
# The generated stubs are large, and only forward to gRPC.
target_compile_options(optatlas_grpc PRIVATE -O0)
