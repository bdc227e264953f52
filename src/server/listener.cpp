#include "listener.hpp"

#include <atomic>
#include <system_error>
#include <thread>

#include <httplib.h>
#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/kube/extender.hpp"

namespace slicefit::server {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxBodyBytes = 64 * base::kMiB;
/// A refused body is read on and dropped, so that its sender gets to see the answer; but not for
/// ever.
constexpr std::size_t kMaxDroppedBytes = 4 * kMaxBodyBytes;
constexpr int kBacklog = 1024;
/// Above the 90 s for which Go keeps an idle connection, since it does not repeat a POST.
constexpr time_t kIdleSeconds = 100;

Reply failure(int status, std::string_view error) { return {status, kube::error_reply(error)}; }

Reply guarded(const Handler& handler, const std::string& input) {
  try {
    return handler(input);
  } catch (const base::InputError& error) {
    spdlog::info("refused a call: {}", error.what());
    return failure(400, error.what());
  } catch (const std::exception& error) {
    spdlog::error("a call failed: {}", error.what());
    return failure(500, "internal error; see slicefit's log");
  }
}

Reply answer_post(const Handler& handler, const httplib::Request& request,
                  const httplib::ContentReader& read) {
  // Counted here, because the library's own limit misses chunked and compressed bodies.
  std::string body;
  std::size_t size = 0;
  const auto receive = [&](const char* data, std::size_t length) {
    size += length;
    if (size <= kMaxBodyBytes) body.append(data, length);
    return size <= kMaxDroppedBytes;
  };
  if (request.is_multipart_form_data()) {
    read([](const httplib::MultipartFormData&) { return true; }, receive);
    return failure(415, "the body must be JSON, not a form");
  }
  const bool complete = read(receive);
  if (size > kMaxBodyBytes) {
    return failure(413, fmt::format("the body is larger than the limit of {} MiB",
                                    kMaxBodyBytes / base::kMiB));
  }
  if (!complete) return failure(400, "the body was cut short, or is badly encoded");
  // Browsers send this header with every POST. A web page must not bind pods through loopback.
  if (request.has_header("Origin")) return failure(403, "calls from web pages are not accepted");
  return guarded(handler, body);
}

void send(const Reply& reply, httplib::Response& response) {
  response.status = reply.status;
  response.set_content(reply.body, reply.content_type);
  if (reply.status == 413) response.set_header("Connection", "close");
}

}  // namespace

struct Listener::Parts {
  Address address;
  Routes routes;
  httplib::Server server;
  std::atomic<int> running_handlers = 0;
  std::thread thread;

  void add_routes() {
    for (const auto& route : routes.post) {
      server.Post(route.first,
                  [this, &route](const httplib::Request& request, httplib::Response& response,
                                 const httplib::ContentReader& read) {
                    ++running_handlers;
                    const auto started = std::chrono::steady_clock::now();
                    send(answer_post(route.second, request, read), response);
                    routes.on_answered(route.first, response.status,
                                       std::chrono::steady_clock::now() - started);
                    --running_handlers;
                  });
    }
    // Left to itself, the library reads the body of any other call into memory, with no limit.
    const httplib::Server::HandlerWithContentReader no_route =
        [](const auto& request, auto& response, const auto& read) {
          send(answer_post([](const std::string&) { return failure(404, "no such route"); },
                           request, read),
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
                   send(guarded(route.second, request.get_param_value("pod")), response);
                 });
    }
  }

  void bind() {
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
  }
};

Listener::Listener(Address address, Routes routes, std::size_t workers)
    : parts_(std::make_unique<Parts>()) {
  parts_->address = std::move(address);
  parts_->routes = std::move(routes);
  httplib::Server& server = parts_->server;
  // A worker belongs to a connection, even an idle one.
  server.new_task_queue = [workers] { return new httplib::ThreadPool(workers); };
  server.set_tcp_nodelay(true);
  server.set_keep_alive_timeout(kIdleSeconds);
  server.set_keep_alive_max_count(std::numeric_limits<std::size_t>::max());
  server.set_payload_max_length(kMaxDroppedBytes);
  parts_->add_routes();
  parts_->bind();
  parts_->thread = std::thread([&server] { server.listen_after_bind(); });
  while (!server.is_running())
    std::this_thread::sleep_for(1ms);  // Until then, `stop` does nothing.
}

Listener::~Listener() {
  drain();
  parts_->thread.join();
}

const Address& Listener::address() const { return parts_->address; }

void Listener::drain() {
  parts_->server.stop();
  // The last pause lets the last answer reach its socket.
  for (bool busy = true; busy; std::this_thread::sleep_for(10ms))
    busy = parts_->running_handlers > 0;
}

}  // namespace slicefit::server
