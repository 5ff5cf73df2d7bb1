// The settings of a cluster and its archive. docs/cluster.md describes each key.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "policy/access_config.h"

namespace perch {

// Paths of PEM files.
struct TlsFiles {
  bool operator==(const TlsFiles&) const = default;

  std::string authority;
  std::string certificate;
  std::string key;
};

// What a node keeps until it restarts.
struct ClusterConfig {
  bool operator==(const ClusterConfig&) const = default;
  bool is_on() const { return !etcd.empty(); }
  // Without the brackets of an IPv6 address.
  std::string advertised_host() const;

  // Each is "HOST:PORT".
  std::vector<std::string> etcd;
  // Keeps clusters apart in one etcd.
  std::string prefix = "perch";
  std::string name;
  ListenAddress listen{"0.0.0.0", 7412};
  // "HOST:PORT".
  std::string advertise;
  TlsFiles peer_tls;
  TlsFiles etcd_tls;
  absl::Duration lease = absl::Seconds(10);
};

struct PlacementConfig {
  std::map<std::string, std::string> labels;
  // Absolute paths that are the same files on every node.
  std::vector<std::string> shared_directories;
};

struct ArchiveConfig {
  bool operator==(const ArchiveConfig&) const = default;
  bool is_on() const { return !url.empty(); }

  // Without a slash at its end.
  std::string url;
  std::string bucket;
  std::string prefix = "perch";
  std::string region = "us-east-1";
  // The path of a PEM file. Empty for the system's authorities.
  std::string authority;
  // The daemon's variables that hold the credentials.
  std::string access_key_variable = "PERCH_ARCHIVE_ACCESS_KEY";
  std::string secret_key_variable = "PERCH_ARCHIVE_SECRET_KEY";
};

// The label that every node has, with its name.
inline constexpr char kNodeLabel[] = "node";

// `path` is the config file's, from whose directory relative paths start.
void ReadCluster(ConfigTable& table, const std::string& path, ClusterConfig& cluster,
                 PlacementConfig& placement);
void ReadArchive(ConfigTable& table, const std::string& path, const ClusterConfig& cluster,
                 ArchiveConfig& archive);

}  // namespace perch
