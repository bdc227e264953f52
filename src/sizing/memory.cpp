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

double weights_bytes(const Deployment& deployment, int cards) {
  const Parameters& all = deployment.model->parameters;
  const Quantisation& format = deployment.weights;
  const auto bytes = [&](std::int64_t count, bool quantised) {
    return real(count) * (quantised ? format.bits : 16) / 8;
  };
  const double split = bytes(all.embeddings + all.vision, false) +
                       bytes(all.output_head, format.output_head) +
                       bytes(all.attention, format.attention) +
                       bytes(all.dense_layers, format.dense_layers) + bytes(all.experts, true);
  return split / cards +
         bytes(all.key_value, format.attention) /
             real(std::min<std::int64_t>(cards, deployment.model->kv_heads)) +
         bytes(all.latent, format.attention) + bytes(all.small, false);
}

/// Throws InputError if the container's own request rules the model out on every node.
void check_ask(const cluster::Ask& ask, const Model& model) {
  if (ask.count > 1 && ask.resource != cluster::kGpuResource)
    throw base::InputError(
        "a model can span cards, but not MIG instances or replicas; ask for nvidia.com/gpu");
  if (splits_over(model, ask.count)) return;
  throw base::InputError(
      fmt::format("{} has {} attention heads and {} for KV, which do not divide among {} cards",
                  model.name, model.heads, model.kv_heads, ask.count));
}

}  // namespace

Deployment deploy(const Model& model, const cluster::Serving& serving, const Overhead& overhead) {
  if (serving.context == 0 && model.max_context == 0)
    throw base::InputError(
        fmt::format("{} states no longest context, so give one", base::printable(model.name)));
  Deployment deployment{.model = &model,
                        .weights = serving.weights.empty() ? model.quantisation
                                                           : parse_weights_format(serving.weights),
                        .kv_bits = kv_bits_of(serving.kv_cache),
                        .context = serving.context > 0 ? serving.context : model.max_context,
                        .concurrency = serving.concurrency,
                        .overhead = overhead};
  // A format that spares all but the experts would spare the whole of a dense model.
  if (model.parameters.experts == 0 && deployment.weights.name == "mxfp4")
    deployment.weights.attention = deployment.weights.dense_layers = true;
  return deployment;
}

bool splits_over(const Model& model, int cards) {
  return model.heads % cards == 0 && (model.kv_heads % cards == 0 || cards % model.kv_heads == 0);
}

Footprint footprint(const Deployment& deployment, int cards) {
  const Model& model = *deployment.model;
  const std::int64_t per_layer = std::max<std::int64_t>(1, model.kv_heads / cards) *
                                 model.kv_head_values * deployment.kv_bits / 8;
  const auto in_blocks = [](std::int64_t tokens) {
    return (tokens + kBlockTokens - 1) / kBlockTokens * kBlockTokens;
  };
  const std::int64_t cached =
      (model.layers - model.window_layers) * in_blocks(deployment.context) +
      model.window_layers * in_blocks(std::min(deployment.context, model.window));
  const double weights = weights_bytes(deployment, cards);
  return {.weights = whole(weights),
          .kv_per_token = per_layer * model.layers,
          .kv_per_sequence = whole(real(per_layer) * real(cached)),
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
  check_ask(ask, *model);
  const Deployment deployment = deploy(*model, serving, options.overhead);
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
  request.filter.nvlink = serving.needs_nvlink && ask.count > 1;
  return need;
}

}  // namespace slicefit::sizing
