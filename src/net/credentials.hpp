#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "slicefit/net/connection.hpp"

namespace slicefit::net {

struct Credentials {
  std::string token;
  std::string certificate_pem;
  std::string key_pem;
  std::chrono::system_clock::time_point renew_at = std::chrono::system_clock::time_point::max();
};

/// Keeps a connection's credentials fresh. Thread-safe. It keeps a reference to the connection.
class CredentialSource {
 public:
  explicit CredentialSource(const Connection& connection) : connection_(connection) {}

  /// Throws if a file cannot be read or the plugin fails.
  [[nodiscard]] std::shared_ptr<const Credentials> get();
  /// The server has turned these down, so the next `get` fetches new ones.
  void reject(const std::shared_ptr<const Credentials>& credentials);

 private:
  const Connection& connection_;
  std::mutex mutex_;
  std::shared_ptr<const Credentials> current_;
};

}  // namespace slicefit::net
