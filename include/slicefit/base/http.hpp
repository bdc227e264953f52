#pragma once

#include <chrono>
#include <string>
#include <string_view>

// HTTP calls as values, so that the code that makes them up needs no sockets.
namespace slicefit::base {

struct HttpRequest {
  std::string method = "GET";
  std::string path{};  ///< With its query, escaped.
  std::string body{};
  std::string content_type = "application/json";
};

struct HttpResponse {
  int status = 0;  ///< 0 if no complete answer came.
  std::string body{};
  std::string error{};  ///< Why none came.
  bool sent = true;     ///< False if the request cannot have reached the server.
  std::chrono::seconds retry_after{};

  [[nodiscard]] bool ok() const { return status >= 200 && status < 300; }
};

/// `text` as one path segment or query value. A text of dots alone cannot climb a path.
[[nodiscard]] std::string url_escape(std::string_view text);

}  // namespace slicefit::base
