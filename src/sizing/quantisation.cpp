#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"

#include "config.hpp"

namespace slicefit::sizing {
namespace {

constexpr std::int64_t kMaxGroup = 1 << 20;

/// The bits of one value, with its part of those that each group of values shares.
double grouped(const Config& config, const char* bits_key, double shared_bits) {
  const auto bits = static_cast<double>(config.number(bits_key, 16));
  // -1 means one scale for a whole row, which is too little to count.
  const bool by_row = config.has("group_size") && config.json()["group_size"] == -1;
  const std::int64_t group = by_row ? 0 : config.number("group_size", kMaxGroup, 0);
  return bits + (group > 0 ? shared_bits / static_cast<double>(group) : 0);
}

Quantisation compressed_tensors(const Config& config) {
  std::optional<double> bits;
  for (const Config& group : config.object("config_groups").members()) {
    const nlohmann::json& targets = group.list("targets");
    if (!targets.empty() && std::ranges::count(targets, nlohmann::json("Linear")) == 0)
      throw group.error("targets", "quantisation of chosen modules cannot be sized");
    const Config weights = group.object("weights");
    const double own = grouped(weights, "num_bits", weights.text("type") == "float" ? 8 : 16);
    if (bits && *bits != own)
      throw config.error("config_groups", "mixed precision cannot be sized");
    bits = own;
  }
  return bits ? Quantisation{"compressed-tensors", *bits} : Quantisation{};
}

/// The number in a quoted "model.layers.7" or "model.layers.7.*".
std::optional<std::int64_t> whole_layer(std::string_view module) {
  constexpr std::string_view kLayers = "layers.";
  const auto at = module.find(kLayers);
  if (at == std::string_view::npos) return std::nullopt;
  module = module.substr(0, module.find_last_not_of(".*\"") + 1);
  return base::parse_integer(module.substr(std::min(module.size(), at + kLayers.size())));
}

Quantisation by_method(const Config& config) {
  std::string method = base::lower(config.text("quant_method"));
  const bool by_algorithm = config.has("quant_algo");
  if (by_algorithm) method = base::lower(config.text("quant_algo"));
  if (method.empty() && (config.flag("load_in_4bit") || config.flag("load_in_8bit")))
    method = "bitsandbytes";

  if (method == "fp8" || method == "fbgemm_fp8") return parse_weights_format("fp8");
  if (method == "nvfp4" || method == "mxfp4") return parse_weights_format(method);
  if (method == "compressed-tensors") return compressed_tensors(config);
  if (method == "awq" || method == "gptq") {
    if (!config.object("dynamic").json().empty())
      throw config.error("dynamic", "mixed precision cannot be sized");
    const double zero_point = static_cast<double>(config.number("bits", 16));
    return {.name = method,
            .bits = grouped(config, "bits", 16 + zero_point),
            .output_head = config.flag("lm_head")};
  }
  if (method == "bitsandbytes") {
    // One scale to 64 values, of 32 bits or itself quantised to 8.
    const double scales = config.flag("bnb_4bit_use_double_quant") ? 0.127 : 0.5;
    return {method, config.flag("load_in_4bit") ? 4 + scales : 8};
  }
  throw config.error(by_algorithm ? "quant_algo" : "quant_method",
                     fmt::format("the quantisation {} cannot be sized", base::quote(method)));
}

}  // namespace

Quantisation parse_weights_format(std::string_view name) {
  const std::string key = base::lower(name);
  if (key == "16-bit" || key == "bf16" || key == "fp16") return {};
  if (key == "fp8" || key == "int8") return {key, 8};
  // A 16-bit scale and a 4-bit zero point to 128 values.
  if (key == "int4" || key == "awq" || key == "gptq") return {key, 4 + 20.0 / 128};
  if (key == "nvfp4") return {key, 4.5};
  if (key == "mxfp4") return {.name = key, .bits = 4.25, .attention = false, .dense_layers = false};
  throw base::InputError(fmt::format(
      "the weights' format {} is not 16-bit, fp8, int8, int4, awq, gptq, nvfp4 or mxfp4",
      base::quote(name)));
}

Quantisation read_quantisation(const Config& config, std::int64_t layers) {
  std::set<std::int64_t> spared_layers;
  Quantisation result = by_method(config);
  // If any layer's part is left as it was, all are counted so: that errs on the large side.
  for (const char* key : {"modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules",
                          "llm_int8_skip_modules"}) {
    for (const nlohmann::json& entry : config.list(key)) {
      const std::string module = entry.dump();
      const auto names = [&](const char* part) { return module.find(part) != std::string::npos; };
      if (names("vis") || names("norm") || names("projector")) continue;
      if (names("experts") && !names("shared_")) result.bits = 16;
      if (const auto layer = whole_layer(module); layer && *layer < layers)
        spared_layers.insert(*layer);
      if (names("attn")) result.attention = false;
      if (names("shared_expert") || (names("mlp") && names("proj"))) result.dense_layers = false;
    }
  }
  result.bits +=
      (16 - result.bits) * static_cast<double>(spared_layers.size()) / static_cast<double>(layers);
  return result;
}

}  // namespace slicefit::sizing
