# What an installation holds beside the programs, and the tarball and .deb that `cpack` makes of it.
add_custom_command(
  OUTPUT cudaguard.1.gz cudaguard.bash
  COMMAND cudaguard manual --format=man > cudaguard.1
  COMMAND gzip -9nf cudaguard.1
  COMMAND cudaguard manual --format=bash > cudaguard.bash
  DEPENDS cudaguard)
add_custom_target(manual ALL DEPENDS cudaguard.1.gz cudaguard.bash)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cudaguard.1.gz DESTINATION share/man/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cudaguard.bash DESTINATION share/bash-completion/completions
        RENAME cudaguard)
install(FILES ${PROJECT_SOURCE_DIR}/docs/report.schema.json DESTINATION share/cudaguard)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(cudaguard-config-version.cmake COMPATIBILITY AnyNewerVersion
                                 ARCH_INDEPENDENT)
install(FILES cudaguard-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/cudaguard-config-version.cmake
        DESTINATION lib/cmake/cudaguard)

# The licences of what is bundled or linked in, as the distribution that supplied it states them.
set(documents share/doc/cudaguard)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${documents} RENAME copyright)
install(FILES abseil.copyright DESTINATION ${documents}/third-party)
if(CUDAGUARD_TOOLCHAIN)
  set(glibc 2.28)
  foreach(package bzip2 elfutils liblzma libunwind libzlib lz4-c nlohmann_json xxhash zstd)
    file(GLOB record ${CUDAGUARD_TOOLCHAIN}/conda-meta/${package}-[0-9]*.json)
    file(READ ${record} record)
    string(JSON unpacked GET "${record}" extracted_package_dir)
    install(DIRECTORY ${unpacked}/info/licenses/ DESTINATION ${documents}/third-party/${package})
  endforeach()
  install(DIRECTORY ${CUDAGUARD_TOOLCHAIN}/share/licenses/libstdc++ DESTINATION ${documents}/third-party)
else()
  execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc)
  string(REGEX MATCH "[0-9.]+" glibc "${glibc}")
  foreach(package libbz2-1.0 libdw1 libelf1 liblz4-1 liblzma5 libstdc++6 libunwind8 libxxhash0 libzstd1
                  nlohmann-json3-dev zlib1g)
    file(GLOB licences /usr/share/doc/${package}/copyright /usr/share/doc/${package}t64/copyright)
    foreach(licence ${licences})
      file(REAL_PATH ${licence} licence)
      install(FILES ${licence} DESTINATION ${documents}/third-party RENAME ${package}.copyright)
    endforeach()
  endforeach()
endif()
foreach(licence Apache-2.0 GPL-3 LGPL-3)
  install(FILES /usr/share/common-licenses/${licence} DESTINATION ${documents}/third-party OPTIONAL)
endforeach()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The cudaguard project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU memory checker that is fast enough to leave on")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Reports each out-of-range GPU access of an unmodified CUDA program,\nwith the host call stack that caused it.")
set(CPACK_PACKAGE_FILE_NAME cudaguard-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${glibc})")
set(CPACK_STRIP_FILES ON)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
