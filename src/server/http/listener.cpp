#include "http/listener.hpp"

#include <atomic>
#include <system_error>
#include <thread>

#include <httplib.h>
#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/kube/extender.hpp"

#include "http/connection.hpp"
#include "http/connection_limiter.hpp"

namespace slicefit::server {
namespace {

constexpr std::size_t kMaxBodyBytes = 64 * base::kMiB;
/// A refused body is read on and dropped, so that its sender gets to see the answer; but not for
/// ever.
constexpr std::size_t kMaxDroppedBytes = 4 * kMaxBodyBytes;
/// For all the large bodies that one port is reading at a time. The scheduler's are smaller.
constexpr std::size_t kMaxBufferedBytes = 4 * kMaxBodyBytes;
constexpr std::size_t kSmallBodyBytes = base::kMiB / 2;
constexpr int kBacklog = 1024;

/// The connection that this thread serves.
thread_local ConnectionLimiter::Guest* guest = nullptr;
/// That of the reply which this thread is sending.
thread_local std::function<void()> afterwards;

/// The library's routing and HTTP, on connections of ours.
class Router : public httplib::Server {
 public:
  /// Returns false if the connection is to be closed.
  bool answer(Connection& connection) {
    bool closed = false;
    const auto on_head = [&](httplib::Request&) { connection.end_head(); };
#ifdef CPPHTTPLIB_VERSION_NUM
    return process_request(connection, "", 0, "", 0, false, closed, on_head) && !closed;
#else
    return process_request(connection, false, closed, on_head) && !closed;
#endif
  }
};

/// A body's part of its port's memory.
class Buffer {
 public:
  explicit Buffer(std::atomic<std::size_t>& total) : total_(total) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { total_ -= counted_; }

  /// False if there is no room.
  bool append(std::string_view piece) {
    if (text.size() + piece.size() > kSmallBodyBytes) {
      counted_ += piece.size();
      if ((total_ += piece.size()) > kMaxBufferedBytes) {
        // Else the bodies that had room would be refused too, while this one is still being sent.
        total_ -= std::exchange(counted_, 0);
        std::string().swap(text);
        return false;
      }
    }
    text += piece;
    return true;
  }

  std::string text;

 private:
  std::atomic<std::size_t>& total_;
  std::size_t counted_ = 0;
};

Reply failure(int status, std::string_view error) { return {status, kube::error_reply(error)}; }

template <class Input>
Reply guarded(const std::function<Reply(const Input&)>& handler, const Input& input) {
  guest->work();
  Reply reply;
  try {
    reply = handler(input);
  } catch (const base::InputError& error) {
    spdlog::info("refused a call: {}", error.what());
    reply = failure(400, error.what());
  } catch (const std::exception& error) {
    spdlog::error("a call failed: {}", error.what());
    reply = failure(500, "internal error; see slicefit's log");
  }
  guest->worked();
  return reply;
}

Reply answer_post(const Handler& handler, const httplib::Request& request,
                  const httplib::ContentReader& read, std::atomic<std::size_t>& buffered) {
  // Counted here, because the library's own limit misses chunked and compressed bodies.
  Buffer body(buffered);
  body.text.reserve(
      std::min(kSmallBodyBytes,
               static_cast<std::size_t>(
                   base::parse_integer(request.get_header_value("Content-Length")).value_or(0))));
  std::size_t size = 0;
  bool has_room = true;
  const auto receive = [&](const char* data, std::size_t length) {
    size += length;
    if (size <= kMaxBodyBytes) has_room = has_room && body.append({data, length});
    return size <= kMaxDroppedBytes;
  };
  if (request.is_multipart_form_data()) {
    read([](const auto&) { return true; }, receive);
    return failure(415, "the body must be JSON, not a form");
  }
  const bool complete = read(receive);
  if (size > kMaxBodyBytes) {
    return failure(413, fmt::format("the body is larger than the limit of {} MiB",
                                    kMaxBodyBytes / base::kMiB));
  }
  if (!complete) return failure(400, "the body was cut short, or is badly encoded");
  if (!has_room) return failure(503, "too many large bodies are being read at once");
  // Browsers send this header with every POST. A web page must not bind pods through loopback.
  if (request.has_header("Origin")) return failure(403, "calls from web pages are not accepted");
  return guarded(handler, body.text);
}

void send(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  response.body = std::move(reply.body);
  afterwards = std::move(reply.afterwards);
  response.set_header("Content-Type", reply.content_type);
  response.set_header("X-Content-Type-Options", "nosniff");
  if (reply.status == 413) response.set_header("Connection", "close");
}

void run_afterwards() {
  try {
    if (afterwards) std::exchange(afterwards, {})();
  } catch (const std::exception& error) {
    spdlog::error("the work after a call failed: {}", error.what());
  }
}

}  // namespace

struct Listener::Parts {
  Address address;
  Routes routes;
  TlsContext tls;
  Router server;
  std::atomic<std::size_t> buffered = 0;
  std::optional<ConnectionLimiter> limiter;

  void serve(ConnectionLimiter::Guest& own) {
    guest = &own;
    Connection connection(own.socket(), tls);
    for (bool more = true; more && connection.await_request(); own.answered()) {
      more = server.answer(connection);
      more = connection.finish_request() && more;
      run_afterwards();
    }
  }

  void add_routes() {
    for (const auto& route : routes.post) {
      server.Post(route.first,
                  [this, &route](const httplib::Request& request, httplib::Response& response,
                                 const httplib::ContentReader& read) {
                    const auto started = std::chrono::steady_clock::now();
                    send(answer_post(route.second, request, read, buffered), response);
                    if (!routes.on_answered) return;
                    routes.on_answered(route.first, response.status,
                                       std::chrono::steady_clock::now() - started);
                  });
    }
    // Left to itself, the library reads the body of any other call into memory, with no limit.
    const httplib::Server::HandlerWithContentReader no_route =
        [this](const auto& request, auto& response, const auto& read) {
          send(answer_post([](const std::string&) { return failure(404, "no such route"); },
                           request, read, buffered),
               response);
        };
    server.Post(".*", no_route).Put(".*", no_route).Patch(".*", no_route).Delete(".*", no_route);
    server.set_pre_routing_handler(
        [](const httplib::Request& request, httplib::Response& response) {
          using Routing = httplib::Server::HandlerResponse;
          if (request.method != "PRI") return Routing::Unhandled;
          send(failure(405, "HTTP/2 is not served"), response);
          return Routing::Handled;
        });
    for (const auto& route : routes.get) {
      server.Get(route.first,
                 [&route](const httplib::Request& request, httplib::Response& response) {
                   send(guarded(route.second, request.params), response);
                 });
    }
  }

  /// Gives the listening socket.
  int bind() {
    int descriptor = -1;
    // The default, SO_REUSEPORT, would let a second slicefit share the port with its own ledger.
    server.set_socket_options([&](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
      descriptor = socket;
    });
    errno = 0;
    const int port = address.port == 0
                         ? server.bind_to_any_port(address.host)
                         : (server.bind_to_port(address.host, address.port) ? address.port : -1);
    if (port < 0) {
      throw std::system_error(errno != 0 ? errno : EADDRNOTAVAIL, std::generic_category(),
                              fmt::format("cannot listen on {}:{}", address.host, address.port));
    }
    address.port = port;
    ::listen(descriptor, kBacklog);  // The library asks for 5, and a burst of binds needs more.
    server.set_socket_options({});
    return descriptor;
  }
};

Listener::Listener(Address address, Routes routes, std::size_t connections, TlsContext tls)
    : parts_(std::make_unique<Parts>()) {
  parts_->address = std::move(address);
  parts_->routes = std::move(routes);
  parts_->tls = std::move(tls);
  parts_->server.set_payload_max_length(kMaxDroppedBytes);
  parts_->add_routes();
  parts_->limiter.emplace(parts_->bind(), connections,
                          [this](ConnectionLimiter::Guest& own) { parts_->serve(own); });
}

Listener::~Listener() { drain(); }

const Address& Listener::address() const { return parts_->address; }

void Listener::drain() { parts_->limiter->close(); }

}  // namespace slicefit::server
