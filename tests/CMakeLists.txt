find_package(Catch2 2.13 REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# System tests drive the binary from outside. Each class is one test to CTest.
file(GLOB system_files CONFIGURE_DEPENDS system/test_*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${system_files})
foreach(file IN LISTS system_files)
  cmake_path(GET file STEM module)
  file(STRINGS ${file} classes REGEX "^class ")
  list(TRANSFORM classes REPLACE "^class ([A-Za-z0-9]+).*" "\\1")
  foreach(class IN LISTS classes)
    add_test(NAME system.${class} COMMAND Python3::Interpreter -B run.py ${module}.${class}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/system)
    set_tests_properties(system.${class} PROPERTIES
      LABELS system SKIP_RETURN_CODE 77 TIMEOUT 900
      ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts;SLICEFIT_BINARY=$<TARGET_FILE:slicefit>")
  endforeach()
endforeach()
