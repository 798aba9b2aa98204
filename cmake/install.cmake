# What `cmake --install` puts where. Nothing goes into /etc, so installing again never overwrites a setting.

include(GNUInstallDirs)
set(data_dir ${CMAKE_INSTALL_DATADIR}/freshgate)

install(TARGETS freshgate)
install(FILES packaging/freshgate.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY schemas packaging/start DESTINATION ${data_dir})
install(DIRECTORY examples DESTINATION ${data_dir} PATTERN "*.sh" EXCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)

# The manual links to these two folders as its neighbours.
file(RELATIVE_PATH data_from_manual ${CMAKE_INSTALL_FULL_DOCDIR} ${CMAKE_INSTALL_FULL_DATADIR}/freshgate)
set(staged ${PROJECT_BINARY_DIR}/to-install)
file(MAKE_DIRECTORY ${staged})
foreach(folder examples schemas)
  file(CREATE_LINK ${data_from_manual}/${folder} ${staged}/${folder} SYMBOLIC)
  install(FILES ${staged}/${folder} DESTINATION ${CMAKE_INSTALL_DOCDIR})
endforeach()

# The unit names the program by its full path, which `--prefix` can still change at install time.
install(CODE "
  get_filename_component(bindir \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
  cmake_path(APPEND bindir \"${CMAKE_INSTALL_BINDIR}\")
  configure_file(\"${PROJECT_SOURCE_DIR}/packaging/freshgate.service.in\" \"${staged}/freshgate.service\" @ONLY)")
install(FILES ${staged}/freshgate.service DESTINATION lib/systemd/system)
