#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "slicefit/base/http.hpp"
#include "slicefit/net/connection.hpp"

namespace slicefit::net {

/// An HTTP client for one server. Thread-safe; calls run side by side on kept connections.
/// A failure is a response with status 0, never an exception.
class Client {
 public:
  /// Told each line of a stream; returns false to close it.
  using OnLine = std::function<bool(std::string_view line)>;
  /// Asked about once a second; returns true to break the call off.
  using Cancelled = std::function<bool()>;

  /// Fetches the credentials once, so that a fault in them throws here and not on the first call.
  /// `may_write`, if given, is asked just before each call that is not a GET.
  explicit Client(Connection connection, std::function<bool()> may_write = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  [[nodiscard]] base::HttpResponse send(const base::HttpRequest& request,
                                        std::chrono::milliseconds timeout,
                                        const Cancelled& cancelled = {});

  /// GETs `path` and hands over a successful body line by line as it arrives.
  [[nodiscard]] base::HttpResponse stream(const std::string& path,
                                          std::chrono::milliseconds timeout, const OnLine& on_line,
                                          const Cancelled& cancelled);

 private:
  struct Shared;
  std::unique_ptr<Shared> shared_;
};

}  // namespace slicefit::net
