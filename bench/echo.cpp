// What bench/speed.py holds slicefit against: the same HTTP library, sending each body back.
#include <httplib.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  httplib::Server server;
  server.set_tcp_nodelay(true);
  server.set_keep_alive_max_count(1'000'000);
  server.set_keep_alive_timeout(100);
  server.Post(".*", [](const httplib::Request& request, httplib::Response& response) {
    response.set_content(request.body, "application/json; charset=utf-8");
  });
  return server.listen("127.0.0.1", std::atoi(argv[1])) ? 0 : 1;
}
