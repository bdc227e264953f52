find_package(Catch2 2.13 REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# The fuzzers' targets. Every build runs them on their seeds, and the `fuzz` preset under libFuzzer.
add_library(fuzz_targets STATIC fuzz/claim_targets.cpp fuzz/cluster_targets.cpp fuzz/file_targets.cpp)
target_link_libraries(fuzz_targets PUBLIC slicefit_agent slicefit_settings PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fuzz_targets PRIVATE -O0)
add_executable(fuzz EXCLUDE_FROM_ALL fuzz/main.cpp)
target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)

# Unit and property tests: tests/<module>/*_test.cpp. Each file is one test to CTest.
file(GLOB unit_files CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER unit_files EXCLUDE REGEX /fake_nvml/)
add_executable(unit_tests ${unit_files})
target_include_directories(unit_tests PRIVATE . ../src)
target_compile_options(unit_tests PRIVATE -O0) # Optimising the test macros doubles the build.
set_target_properties(unit_tests PROPERTIES UNITY_BUILD_MODE GROUP)
target_link_libraries(unit_tests PRIVATE
  fuzz_targets slicefit_agent slicefit_server Catch2::Catch2WithMain nlohmann_json::nlohmann_json rapidcheck)
foreach(file IN LISTS unit_files)
  cmake_path(GET file STEM stem)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET folder FILENAME module)
  set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${module})
  add_test(NAME ${module}.${stem} COMMAND unit_tests --filenames-as-tags --warn NoTests "[#${stem}]"
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${module}.${stem} PROPERTIES
    LABELS unit TIMEOUT 900 ENVIRONMENT "RC_PARAMS=seed=1 max_success=400")
endforeach()

# Seeded histories of faults; and again with each bug that can be planted, which they have to find.
file(GLOB simulation_files CONFIGURE_DEPENDS simulation/*.cpp)
add_library(simulation OBJECT ${simulation_files})
target_include_directories(simulation PRIVATE .)
target_link_libraries(simulation PUBLIC slicefit_kube slicefit_replay fmt::fmt nlohmann_json::nlohmann_json)
add_executable(simulate)
target_link_libraries(simulate PRIVATE simulation)
include(simulation/plant.cmake)
foreach(bug none writes-past-deadline takes-timeout-for-refusal serves-before-listing ignores-missed-deletes
        never-audits never-wakes never-wakes-claims)
  add_test(NAME simulation.${bug} COMMAND simulate 1 500 ${bug})
  set_tests_properties(simulation.${bug} PROPERTIES LABELS unit TIMEOUT 900)
endforeach()
# Rare cases that the sample above does not have: circles of evictions, room kept in vain, and a
# claim that is left allocated on a node that goes.
foreach(seed 741 785 927 2702 2846 3152 3885 9446 10731 14089 17363 21593 26461 38250 41569
        45158 68927 70832 73496)
  add_test(NAME simulation.history-${seed} COMMAND simulate ${seed} 1)
  set_tests_properties(simulation.history-${seed} PROPERTIES LABELS unit TIMEOUT 900)
endforeach()

# These start no threads of the product's, so the preset for ThreadSanitizer does not run them.
if(SLICEFIT_SANITIZE STREQUAL thread)
  set_target_properties(fuzz_targets unit_tests simulation simulate PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# The agent's tests need NVIDIA's header, which scripts/test installs if it can.
execute_process(COMMAND ${Python3_EXECUTABLE} -B -c "from harness.programs import NVML; print(NVML)"
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/scripts OUTPUT_VARIABLE NVML_INCLUDE_DIR
  OUTPUT_STRIP_TRAILING_WHITESPACE)
if(EXISTS ${NVML_INCLUDE_DIR}/nvml.h)
  add_subdirectory(fake_nvml)
endif()

slicefit_grpc(dra_api ${CMAKE_CURRENT_SOURCE_DIR}/fake_dra dra registration)
add_executable(dra_driver fake_dra/driver.cpp)
target_compile_options(dra_driver PRIVATE -O0)
target_link_libraries(dra_driver PRIVATE dra_api slicefit_net nlohmann_json::nlohmann_json)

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
