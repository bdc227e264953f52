# `cmake --install build`, and the .deb that `cpack --config build/CPackConfig.cmake` makes.
include(GNUInstallDirs)

add_custom_command(TARGET slicefit POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink slicefit kubectl-slicefit
  COMMAND slicefit completion bash > slicefit.bash
  COMMAND slicefit completion fish > slicefit.fish)

install(TARGETS slicefit)
install(TARGETS slicefit-agent OPTIONAL) # `scripts/build slicefit-agent` makes it.
install(FILES ${PROJECT_BINARY_DIR}/kubectl-slicefit TYPE BIN)
install(FILES ${PROJECT_BINARY_DIR}/slicefit.bash RENAME slicefit
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${PROJECT_BINARY_DIR}/slicefit.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(DIRECTORY config manifests DESTINATION ${CMAKE_INSTALL_DATADIR}/slicefit)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The slicefit maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU scheduler extender for Kubernetes")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Puts each GPU pod where it wastes least.")
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
include(CPack)
