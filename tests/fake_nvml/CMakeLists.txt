# A stand-in for the driver's library. It is built against NVIDIA's own header, in NVML_INCLUDE_DIR,
# so that it checks the agent's declarations instead of sharing their mistakes.
add_library(fake_nvml SHARED abi_check.cpp cards.cpp mig.cpp state.cpp)
target_include_directories(fake_nvml SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
target_include_directories(fake_nvml PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(fake_nvml PRIVATE -Wconversion)
if(SLICEFIT_SANITIZE MATCHES undefined)
  # The agent's types have NVIDIA's layout, which abi_check.cpp checks, but not NVIDIA's names.
  target_compile_options(fake_nvml PRIVATE -fno-sanitize=function)
endif()
target_link_libraries(fake_nvml PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/fake_nvml
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD OFF) # Only the files that define the functions declare them as visible.

file(COPY nvidia-cuda-mps-control DESTINATION ${CMAKE_CURRENT_BINARY_DIR})

add_executable(stock_plugin stock_plugin.cpp)
target_include_directories(stock_plugin PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(stock_plugin PRIVATE slicefit_agent)

add_executable(nvml_tests nvml_test.cpp)
target_include_directories(nvml_tests PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_compile_options(nvml_tests PRIVATE -O0) # Optimising the test macros doubles the build.
target_link_libraries(nvml_tests PRIVATE
  slicefit_agent Catch2::Catch2WithMain nlohmann_json::nlohmann_json rapidcheck)
add_dependencies(nvml_tests fake_nvml)
add_test(NAME agent.nvml_test COMMAND nvml_tests --warn NoTests)
set_tests_properties(agent.nvml_test PROPERTIES
  LABELS unit TIMEOUT 900
  ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:fake_nvml>;RC_PARAMS=seed=1")
