#include "slicefit/sizing/memory.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

namespace slicefit::sizing {
namespace {

constexpr double kMiB = 1 << 20;
/// vLLM hands the cache out in blocks of this many tokens.
constexpr std::int64_t kBlockTokens = 16;

double real(std::int64_t number) { return static_cast<double>(number); }

/// Absurd input stays absurd, and cannot overflow.
std::int64_t whole(double number) {
  return static_cast<std::int64_t>(std::ceil(std::min(number, 1e18)));
}

int kv_bits_of(const std::string& format) {
  const std::string key = base::lower(format);
  if (key.empty() || key == "auto" || key == "16-bit" || key == "bf16" || key == "fp16") return 16;
  if (key == "fp8" || key == "fp8_e4m3" || key == "fp8_e5m2") return 8;
  throw base::InputError(
      fmt::format("the KV cache's format {} is not 16-bit or fp8", base::quote(format)));
}

std::int64_t round_up(std::int64_t number, std::int64_t unit) {
  return (number + unit - 1) / unit * unit;
}

/// vLLM's kernels for MXFP4 take only matrices of round sizes. Marlin's are the coarsest.
double padding_of_experts(const Deployment& deployment) {
  const auto [width, inner] = deployment.model->expert_shape;
  if (deployment.weights.name != "mxfp4" || width == 0) return 1;
  return real(round_up(width, 256) * round_up(inner, 128)) / real(width * inner);
}

double weights_bytes(const Deployment& deployment, int cards) {
  const Model& model = *deployment.model;
  auto on_card = ByPart<double>::all(1.0 / cards);
  on_card[Part::latent] = on_card[Part::small] = 1;
  for (const Cache& cache : model.caches) {
    if (cache.values > 0)
      on_card[Part::key_value] = std::max(on_card[Part::key_value], 1 / real(cache.heads));
  }
  on_card[Part::experts] *= padding_of_experts(deployment);
  double bits = 0;
  for (std::size_t at = 0; at < kParts; ++at) {
    const auto part = static_cast<Part>(at);
    bits += real(model.parameters[part]) * deployment.weights.bits[part] * on_card[part];
  }
  return bits / 8 * deployment.weights.stored;
}

/// Throws InputError if the container's own request rules the model out on every node.
void check_ask(const cluster::Ask& ask, const Deployment& deployment) {
  if (ask.count > 1 && ask.resource != cluster::kGpuResource)
    throw base::InputError(
        "a model can span cards, but not MIG instances or replicas; ask for nvidia.com/gpu");
  if (const std::string cause = why_no_split(deployment, ask.count); !cause.empty())
    throw base::InputError(fmt::format("{} cannot be split: {}", deployment.model->name, cause));
}

}  // namespace

Deployment deploy(const Model& model, const cluster::Serving& serving, const Overhead& overhead) {
  if (serving.context == 0 && model.max_context == 0)
    throw base::InputError(
        fmt::format("{} states no longest context, so give one", base::printable(model.name)));
  return {.model = &model,
          .weights = serving.weights.empty() ? model.quantisation
                                             : parse_weights_format(serving.weights, model),
          .kv_bits = kv_bits_of(serving.kv_cache),
          .context = serving.context > 0 ? serving.context : model.max_context,
          .concurrency = serving.concurrency,
          .overhead = overhead};
}

std::string why_no_split(const Deployment& deployment, int cards) {
  const Model& model = *deployment.model;
  for (const std::int64_t heads : model.heads) {
    if (heads % cards != 0)
      return fmt::format("its {} attention heads do not divide among {} cards", heads, cards);
  }
  for (const Cache& cache : model.caches) {
    if (cache.heads % cards != 0 && cards % cache.heads != 0)
      return fmt::format("its {} KV heads do not divide among {} cards", cache.heads, cards);
  }
  for (const auto& [part, row] : model.rows) {
    const std::int64_t group = deployment.weights.bits[part] < 16 ? deployment.weights.group : 1;
    if (row % cards != 0)
      return fmt::format("its rows of {} values do not divide among {} cards", row, cards);
    if (cards > 1 && row / cards % group != 0) {
      return fmt::format(
          "each of {} cards would get {} of a row's {} values, which is no multiple of the "
          "quantisation's group size, {}",
          cards, row / cards, row, group);
    }
  }
  return "";
}

Footprint footprint(const Deployment& deployment, int cards) {
  const Model& model = *deployment.model;
  double per_token = 0;
  double cached = 0;
  for (const Cache& cache : model.caches) {
    const double entry = real(std::max<std::int64_t>(1, cache.heads / cards) * cache.values *
                                  deployment.kv_bits / 8 +
                              cache.bytes);
    const std::int64_t tokens =
        cache.window > 0 ? std::min(deployment.context, cache.window) : deployment.context;
    per_token += entry / real(cache.stride);
    cached += entry * real(round_up(tokens, kBlockTokens * cache.stride) / cache.stride);
  }
  const double state = real(model.state_bytes) / cards;
  const double weights = weights_bytes(deployment, cards);
  return {.weights = whole(weights),
          .kv_per_token = whole(per_token),
          .kv_per_sequence = whole(cached + state),
          .state_per_sequence = whole(state),
          .overhead = whole(deployment.overhead.fixed_mib * kMiB +
                            weights * deployment.overhead.percent / 100)};
}

std::int64_t device_mib(const Deployment& deployment, int cards) {
  const Footprint each = footprint(deployment, cards);
  const double used = real(each.weights + each.overhead) +
                      real(each.kv_per_sequence) * real(deployment.concurrency);
  return whole(used / deployment.utilization / kMiB) + kDriverMib;
}

std::int64_t kv_room_bytes(const Deployment& deployment, int cards, std::int64_t memory_mib) {
  const Footprint each = footprint(deployment, cards);
  return whole(real(memory_mib - kDriverMib) * kMiB * deployment.utilization) - each.weights -
         each.overhead;
}

std::string fit_request(const cluster::Serving& serving, const Options& options, bool fixed,
                        cluster::Request& request) {
  const Model* model = find_model(serving.model, options.models);
  if (model == nullptr) {
    throw base::InputError(
        fmt::format("the model {} is neither built in (`slicefit size --list`) nor in the settings",
                    base::quote(serving.model)));
  }
  cluster::Ask& ask = request.asks.at(serving.ask);
  const Deployment deployment = deploy(*model, serving, options.overhead);
  check_ask(ask, deployment);
  const std::int64_t mib = device_mib(deployment, ask.count);
  std::string need =
      fmt::format("{} needs {} MiB on {} for {} of {} tokens", model->name, mib,
                  ask.count == 1 ? "one device" : fmt::format("each of {} cards", ask.count),
                  base::counted(real(deployment.concurrency), "sequence"), deployment.context);
  if (model->max_context > 0 && deployment.context > model->max_context)
    need += fmt::format(", though its config allows only {}", model->max_context);
  if (ask.memory_mib > 0 && ask.memory_mib < mib)
    throw base::InputError(fmt::format("it asks for {} MiB, but {}", ask.memory_mib, need));

  ask.model_mib = std::min(mib, hardware::kMaxCardMemoryMib + 1);
  if (!fixed && !serving.keeps_size) ask.size_for_model(ask.model_mib);
  request.filter.edit().nvlink = serving.needs_nvlink && ask.count > 1;
  return need;
}

}  // namespace slicefit::sizing
