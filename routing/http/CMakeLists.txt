perch_library(perch_http
  SOURCES client.cc decoder.cc head.cc server.cc socket.cc socket_owner.cc stream.cc url.cc
  DEPENDS perch_base Boost::headers OpenSSL::SSL PkgConfig::ZSTD Threads::Threads ZLIB::ZLIB)
