#pragma once

#include <chrono>
#include <cstdint>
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
  /// Told each piece of a stream; returns false to close it.
  using OnPiece = std::function<bool(std::string_view piece)>;
  enum class Pieces : std::uint8_t { lines, as_they_come };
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

  /// GETs `path` and hands over a successful body piece by piece as it arrives.
  [[nodiscard]] base::HttpResponse stream(const std::string& path,
                                          std::chrono::milliseconds timeout, Pieces pieces,
                                          const OnPiece& on_piece, const Cancelled& cancelled);

 private:
  struct Shared;
  std::unique_ptr<Shared> shared_;
};

}  // namespace slicefit::net
