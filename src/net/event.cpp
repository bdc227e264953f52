#include "slicefit/net/event.hpp"

#include <spdlog/spdlog.h>

#include "slicefit/base/time.hpp"

namespace slicefit::net {

bool leave_event(Client& api, const kube::Warning& warning, std::chrono::milliseconds timeout) {
  const auto response = api.send(warning_request(warning, base::seconds_since_1970()), timeout);
  if (!response.ok()) spdlog::warn("cannot leave an event: {}", kube::failure_of(response));
  return response.ok();
}

}  // namespace slicefit::net
