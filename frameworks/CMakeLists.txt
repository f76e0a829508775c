cudaguard_part(frameworks cudaguard_kernels)

file(GLOB agent CONFIGURE_DEPENDS cudaguard_agent/*.py)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${CUDAGUARD_PRIVATE_DIR}/cudaguard_agent)
foreach(source ${agent})
  configure_file(${source} ${PROJECT_BINARY_DIR}/${CUDAGUARD_PRIVATE_DIR}/cudaguard_agent/ COPYONLY)
endforeach()
install(FILES ${agent} DESTINATION ${CUDAGUARD_PRIVATE_DIR}/cudaguard_agent)
