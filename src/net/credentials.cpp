#include "credentials.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "slicefit/base/base64.hpp"
#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/process.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"

namespace slicefit::net {
namespace {

using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;

constexpr auto kRereadFiles = 1min;
constexpr auto kPluginTimeout = 30s;
constexpr auto kRenewEarly = 10s;

/// An RFC 3339 time. One that cannot be read counts as never: a 401 then renews the credentials.
WallClock::time_point expiry_of(const std::string& text) {
  const std::int64_t seconds = base::parse_time(text).value_or(INT64_MAX);
  return WallClock::from_time_t(
      std::clamp<std::time_t>(seconds, 0, WallClock::to_time_t(WallClock::time_point::max()) - 1));
}

void run_plugin(const Connection& connection, const ExecPlugin& plugin, Credentials& out) {
  nlohmann::json info{{"apiVersion", plugin.api_version},
                      {"kind", "ExecCredential"},
                      {"spec", {{"interactive", false}}}};
  if (plugin.wants_cluster_info) {
    info["spec"]["cluster"] = {{"server", connection.server},
                               {"certificate-authority-data", base::to_base64(connection.ca_pem)}};
  }
  std::vector<std::string> env{"KUBERNETES_EXEC_INFO=" + info.dump()};
  for (const auto& [name, value] : plugin.env) env.push_back(fmt::format("{}={}", name, value));
  std::vector<std::string> command{plugin.command};
  command.insert(command.end(), plugin.args.begin(), plugin.args.end());

  // Parsed without exceptions, whose text would quote the token.
  const auto answer =
      nlohmann::json::parse(base::output_of(command, env, kPluginTimeout), nullptr, false);
  const auto field = [&](const char* name) {
    const auto path = nlohmann::json::json_pointer("/status") / name;
    return answer.contains(path) && answer[path].is_string() ? answer[path].get<std::string>() : "";
  };
  out.token = field("token");
  out.certificate_pem = field("clientCertificateData");
  out.key_pem = field("clientKeyData");
  out.renew_at = expiry_of(field("expirationTimestamp")) - kRenewEarly;
  if (out.token.empty() && out.certificate_pem.empty()) {
    throw std::runtime_error(
        fmt::format("{} printed no ExecCredential with a token or certificate", plugin.command));
  }
}

Credentials fetch(const Connection& connection) {
  Credentials fresh{connection.token, connection.certificate_pem, connection.key_pem};
  const auto reread = [&](const std::filesystem::path& file, std::string& into) {
    if (file.empty()) return;
    into = base::read_text(file, base::kMiB);
    fresh.renew_at = WallClock::now() + kRereadFiles;
  };
  reread(connection.token_file, fresh.token);
  reread(connection.certificate_file, fresh.certificate_pem);
  reread(connection.key_file, fresh.key_pem);
  if (connection.exec && fresh.token.empty() && fresh.certificate_pem.empty()) {
    run_plugin(connection, *connection.exec, fresh);
  }
  fresh.token = std::string(base::trim(fresh.token));
  if (fresh.token != base::printable(fresh.token)) {
    throw base::InputError("the bearer token holds a line break or another control character");
  }
  return fresh;
}

}  // namespace

std::shared_ptr<const Credentials> CredentialSource::get() {
  const std::scoped_lock lock(mutex_);
  if (!current_ || WallClock::now() >= current_->renew_at) {
    current_ = std::make_shared<const Credentials>(fetch(connection_));
  }
  return current_;
}

void CredentialSource::reject(const std::shared_ptr<const Credentials>& credentials) {
  const std::scoped_lock lock(mutex_);
  if (current_ == credentials) current_.reset();
}

}  // namespace slicefit::net
