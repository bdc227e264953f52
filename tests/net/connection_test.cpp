#include "slicefit/base/file.hpp"
#include "slicefit/net/client.hpp"

#include "support/builders.hpp"

using namespace slicefit;

namespace {

net::Connection with_user(const std::string& user) {
  const test::TempFolder folder;
  base::write_text(
      folder / "config",
      "current-context: b\r\n"
      "contexts: [{name: a, context: {cluster: a}}, {name: b, context: {cluster: b, user: b}}]\r\n"
      "clusters: [{name: b, cluster: {server: 'https://127.0.0.1:1'}}]\r\n"
      "users: [" +
          user + "]\r\n");
  return net::read_kubeconfig(folder / "config");
}

}  // namespace

TEST_CASE("a kubeconfig gives its current context") {
  const net::Connection connection = with_user("{name: a}, {name: b, user: {token: secret}}");
  CHECK(connection.server == "https://127.0.0.1:1");
  CHECK(connection.token == "secret");
}

TEST_CASE("a kubeconfig that cannot work says why") {
  CHECK_REFUSED(with_user(""), "config:4: users has no entry named \"b\"");
  CHECK_REFUSED(with_user("{name: b, user: {auth-provider: {name: oidc}}}"),
                "auth-provider is not supported");
  CHECK_REFUSED(with_user("{name: b, user: {client-key-data: '%%'}}"), "not base64");
  CHECK_REFUSED(with_user("{name: b, user: {token: [a]}}"), "config:4: not a valid kubeconfig");
  CHECK_REFUSED(net::Client(with_user(R"({name: b, user: {token: "a\nHeader: b"}})")),
                "line break");
}

TEST_CASE("a credential plugin that fails says how, and its output stays out of the message") {
  const auto run = [](const std::string& exec) {
    const net::Client client(with_user("{name: b, user: {exec: " + exec + "}}"));
  };
  CHECK_THROWS_WITH(run("{command: no-such-plugin}"),
                    Catch::StartsWith("cannot run no-such-plugin"));
  CHECK_THROWS_WITH(run("{command: 'false'}"), "false failed with status 1");
  CHECK_THROWS_WITH(run("{command: echo, args: [secret]}"),
                    "echo printed no ExecCredential with a token or certificate");
  CHECK_THROWS_WITH(run("{command: 'yes'}"), Catch::Contains("over 1 MiB"));
}
