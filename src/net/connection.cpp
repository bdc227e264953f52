#include "slicefit/net/connection.hpp"

#include <cstdlib>

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include "slicefit/base/base64.hpp"
#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"

namespace slicefit::net {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxFileBytes = 16 * base::kMiB;

/// A map's entry; an empty node if there is no such map or entry.
YAML::Node child(const YAML::Node& map, const char* key) {
  return map.IsMap() && map[key] ? map[key] : YAML::Node();
}

std::string text(const YAML::Node& map, const char* key) {
  const YAML::Node value = child(map, key);
  return value.IsNull() ? "" : value.as<std::string>();
}

class Kubeconfig {
 public:
  Kubeconfig(const std::string& yaml, fs::path path)
      : path_(std::move(path)), root_(YAML::Load(yaml)) {}

  [[nodiscard]] Connection connection() const {
    const std::string current = text(root_, "current-context");
    if (current.empty())
      throw error(root_, "no current-context; set one with `kubectl config use-context`");
    const YAML::Node context = named("contexts", "context", current);
    Connection result;
    read_cluster(named("clusters", "cluster", text(context, "cluster")), result);
    if (const std::string user = text(context, "user"); !user.empty()) {
      read_user(named("users", "user", user), result);
    }
    return result;
  }

 private:
  [[nodiscard]] base::InputError error(const YAML::Node& at, std::string_view what) const {
    return base::InputError(
        fmt::format("{}:{}: {}", path_.string(), std::max(at.Mark().line, 0) + 1, what));
  }

  [[nodiscard]] YAML::Node named(const char* list, const char* key, const std::string& name) const {
    const YAML::Node entries = child(root_, list);
    for (const YAML::Node& entry : entries) {
      if (text(entry, "name") == name) return child(entry, key);
    }
    throw error(entries, fmt::format("{} has no entry named {}", list, base::quote(name)));
  }

  /// Relative paths start from the kubeconfig's own folder.
  [[nodiscard]] fs::path file(const YAML::Node& map, const char* key) const {
    const std::string name = text(map, key);
    return name.empty() ? fs::path() : fs::absolute(path_).parent_path() / name;
  }

  [[nodiscard]] std::string data(const YAML::Node& map, const char* key) const {
    std::string decoded = base::from_base64(text(map, key));
    if (decoded.empty() && !text(map, key).empty()) {
      throw error(map[key], fmt::format("{} is not base64", key));
    }
    return decoded;
  }

  void read_cluster(const YAML::Node& cluster, Connection& out) const {
    out.server = text(cluster, "server");
    if (!out.server.starts_with("https://") && !out.server.starts_with("http://")) {
      throw error(cluster, "the cluster's server must start with https:// or http://");
    }
    out.ca_pem = data(cluster, "certificate-authority-data");
    if (const fs::path ca = file(cluster, "certificate-authority");
        out.ca_pem.empty() && !ca.empty()) {
      out.ca_pem = base::read_text(ca, kMaxFileBytes);
    }
    const YAML::Node skip = child(cluster, "insecure-skip-tls-verify");
    out.skip_verify = !skip.IsNull() && skip.as<bool>();
    out.tls_server_name = text(cluster, "tls-server-name");
    out.proxy_url = text(cluster, "proxy-url");
  }

  void read_user(const YAML::Node& user, Connection& out) const {
    for (const char* unsupported : {"auth-provider", "username", "as"}) {
      if (child(user, unsupported).IsNull()) continue;
      throw error(
          user[unsupported],
          fmt::format("{} is not supported; use a token, a client certificate or an exec plugin",
                      unsupported));
    }
    out.token = text(user, "token");
    out.token_file = file(user, "tokenFile");
    out.certificate_pem = data(user, "client-certificate-data");
    out.key_pem = data(user, "client-key-data");
    if (out.certificate_pem.empty()) out.certificate_file = file(user, "client-certificate");
    if (out.key_pem.empty()) out.key_file = file(user, "client-key");
    if (const YAML::Node exec = child(user, "exec"); !exec.IsNull()) out.exec = read_exec(exec);
  }

  [[nodiscard]] ExecPlugin read_exec(const YAML::Node& exec) const {
    ExecPlugin plugin{.api_version = text(exec, "apiVersion"), .command = text(exec, "command")};
    if (plugin.command.empty()) throw error(exec, "exec has no command");
    if (plugin.command.find('/') != std::string::npos) plugin.command = file(exec, "command");
    for (const YAML::Node& arg : child(exec, "args")) plugin.args.push_back(arg.as<std::string>());
    for (const YAML::Node& variable : child(exec, "env")) {
      plugin.env.emplace_back(text(variable, "name"), text(variable, "value"));
    }
    const YAML::Node info = child(exec, "provideClusterInfo");
    plugin.wants_cluster_info = !info.IsNull() && info.as<bool>();
    return plugin;
  }

  fs::path path_;
  YAML::Node root_;
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Connection read_kubeconfig(const fs::path& path) {
  return parse_kubeconfig(base::read_text(path, kMaxFileBytes), path);
}

Connection parse_kubeconfig(const std::string& text, const fs::path& path) {
  try {
    return Kubeconfig(text, path).connection();
  } catch (const YAML::Exception& error) {
    throw base::InputError(fmt::format("{}:{}: not a valid kubeconfig: {}", path.string(),
                                       std::max(error.mark.line, 0) + 1, error.msg));
  }
}

Connection in_cluster_connection() {
  const std::string host = environment("KUBERNETES_SERVICE_HOST");
  const std::string port = environment("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    throw base::InputError(
        "not running in a cluster: give --kubeconfig FILE, or --nodes FILE to run without one");
  }
  const fs::path account = "/var/run/secrets/kubernetes.io/serviceaccount";
  const bool ipv6 = host.find(':') != std::string::npos;
  return {.server = fmt::format("https://{}:{}", ipv6 ? fmt::format("[{}]", host) : host, port),
          .ca_pem = base::read_text(account / "ca.crt", kMaxFileBytes),
          .token_file = account / "token"};
}

}  // namespace slicefit::net
