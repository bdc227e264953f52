// Counts a model's parameters from its config. Each family is listed by name, since a config says
// nothing of the code behind it: one that looks like Llama's may keep a state of another kind.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"

#include "config.hpp"

namespace slicefit::sizing {
namespace {

using nlohmann::json;

constexpr int kMaxDepth = 20;
constexpr std::int64_t kMaxLayers = 1'000;
constexpr std::int64_t kMaxWidth = 1 << 16;
constexpr std::int64_t kMaxInner = 1 << 20;
constexpr std::int64_t kMaxHeads = 4'096;  ///< And values in one head.
constexpr std::int64_t kMaxExperts = 4'096;
constexpr std::int64_t kMaxTokens = 1'000'000'000;
constexpr std::int64_t kMaxParameters = 100'000'000'000'000;

enum class Experts : std::uint8_t { none, mixtral, qwen, deepseek, llama4 };

struct Family {
  std::string_view type;
  Experts experts = Experts::none;
  int norms = 2;  ///< In each layer.
  bool head_norms = false;
  bool qkv_bias = false;
  bool latent = false;  ///< MLA.
  bool tied = false;    ///< Unless the config says.
  int full_every = 0;   ///< With a window, each so-manyth layer has none; 0 if all have it.
};

constexpr auto kFamilies = std::to_array<Family>({
    {"llama"},
    {"mistral"},
    {"ministral"},
    {"granite"},
    {"phi3"},
    {"olmo2"},
    {"mixtral", Experts::mixtral},
    {"minimax_m2", Experts::mixtral},
    {.type = "gpt_oss", .experts = Experts::mixtral, .full_every = 2},
    {"llama4", Experts::llama4},
    {.type = "qwen2", .qkv_bias = true},
    {.type = "qwen2_vl", .qkv_bias = true},
    {.type = "qwen2_5_vl", .qkv_bias = true},
    {.type = "qwen2_moe", .experts = Experts::qwen, .qkv_bias = true},
    {.type = "qwen3", .head_norms = true},
    {.type = "qwen3_vl", .head_norms = true},
    {.type = "qwen3_moe", .experts = Experts::qwen, .head_norms = true},
    {.type = "qwen3_vl_moe", .experts = Experts::qwen, .head_norms = true},
    {.type = "gemma", .tied = true},
    {.type = "gemma2", .norms = 4, .tied = true, .full_every = 2},
    {.type = "gemma3", .norms = 4, .head_norms = true, .tied = true, .full_every = 6},
    {"glm4_moe", Experts::deepseek},
    {.type = "deepseek_v2", .experts = Experts::deepseek, .latent = true},
    {.type = "deepseek_v3", .experts = Experts::deepseek, .latent = true},
    {.type = "kimi_k2", .experts = Experts::deepseek, .latent = true},
});

const Family& family_of(const Config& config) {
  std::string type = config.text("model_type");
  if (type.empty()) throw config.error("model_type", "missing; is this a model's config.json?");
  if (type.ends_with("_text")) type.resize(type.size() - 5);
  const auto* found = std::ranges::find(kFamilies, type, &Family::type);
  if (found != kFamilies.end()) return *found;
  std::vector<std::string_view> known;
  std::ranges::transform(kFamilies, std::back_inserter(known), &Family::type);
  throw config.error("model_type",
                     fmt::format("the architecture {} cannot be sized; these can: {}",
                                 base::quote(config.text("model_type")), fmt::join(known, ", ")));
}

class Counter {
 public:
  Counter(const Config& config, const Family& family, Model& model)
      : config_(config),
        family_(family),
        model_(model),
        total_(model.parameters),
        width_(config.number("hidden_size", kMaxWidth)) {}

  void count() {
    model_.layers = config_.number("num_hidden_layers", kMaxLayers);
    model_.heads = config_.number("num_attention_heads", kMaxHeads);
    model_.max_context = config_.number("max_position_embeddings", kMaxTokens, 0);
    total_.embeddings = config_.number("vocab_size", 1 << 24) * width_;
    if (!config_.flag("tie_word_embeddings", family_.tied)) total_.output_head = total_.embeddings;
    total_.small += (model_.layers * family_.norms + 1) * width_;
    family_.latent ? count_latent_attention() : count_attention();
    for (std::int64_t layer = 0; layer < model_.layers; ++layer) count_feed_forward(layer);
    count_windows();
  }

 private:
  void count_attention() {
    model_.kv_heads = config_.number("num_key_value_heads", model_.heads, model_.heads);
    if (!config_.has("head_dim") && width_ % model_.heads != 0)
      throw config_.error("head_dim", "missing, and hidden_size does not divide by the heads");
    const std::int64_t head = config_.number("head_dim", kMaxHeads, width_ / model_.heads);
    const std::int64_t queries = model_.heads * head;
    model_.kv_head_values = 2 * head;
    const std::int64_t cached = model_.kv_heads * model_.kv_head_values;
    total_.attention = model_.layers * 2 * width_ * queries;
    total_.key_value = model_.layers * width_ * cached;

    const bool bias = config_.flag("attention_bias");
    std::int64_t small = (bias || family_.qkv_bias ? queries + cached : 0) + (bias ? width_ : 0);
    if (family_.head_norms) small += 2 * head;
    if (family_.type == "gpt_oss") small += model_.heads;  // Attention sinks.
    total_.small += model_.layers * small;
  }

  void count_latent_attention() {
    const auto size = [&](const char* key) { return config_.number(key, kMaxHeads); };
    const std::int64_t rank = size("kv_lora_rank");
    const std::int64_t query_rank = config_.number("q_lora_rank", kMaxWidth, 0);
    const std::int64_t query_head = size("qk_nope_head_dim") + size("qk_rope_head_dim");
    model_.kv_heads = 1;
    model_.kv_head_values = rank + size("qk_rope_head_dim");
    total_.latent = model_.layers * width_ * (query_rank + model_.kv_head_values);
    total_.attention =
        model_.layers * model_.heads *
        ((query_rank > 0 ? query_rank : width_) * query_head +
         rank * (size("qk_nope_head_dim") + size("v_head_dim")) + size("v_head_dim") * width_);
    total_.small += model_.layers * (query_rank + rank);
  }

  [[nodiscard]] std::int64_t gated(const char* inner) const {
    return 3 * width_ * config_.number(inner, kMaxInner);
  }

  /// Returns their number.
  std::int64_t add_experts(const char* count, const char* inner) {
    const std::int64_t experts = config_.number(count, kMaxExperts);
    total_.experts += experts * gated(inner);
    total_.small += experts * width_;
    return experts;
  }

  [[nodiscard]] bool has_experts(std::int64_t layer) const {
    const auto every = [&](const char* key) { return config_.number(key, kMaxLayers, 1); };
    switch (family_.experts) {
      case Experts::none: return false;
      case Experts::mixtral: return true;
      case Experts::qwen:
        return (layer + 1) % every("decoder_sparse_step") == 0 &&
               std::ranges::count(config_.list("mlp_only_layers"), json(layer)) == 0;
      case Experts::llama4: return (layer + 1) % every("interleave_moe_layer_step") == 0;
      case Experts::deepseek: break;
    }
    return config_.has("n_routed_experts") && layer % every("moe_layer_freq") == 0 &&
           layer >= config_.number("first_k_dense_replace", kMaxLayers, 0);
  }

  void count_feed_forward(std::int64_t layer) {
    if (!has_experts(layer)) {
      total_.dense_layers +=
          gated(family_.experts == Experts::llama4 ? "intermediate_size_mlp" : "intermediate_size");
    } else if (family_.experts == Experts::deepseek) {
      add_experts("n_routed_experts", "moe_intermediate_size");
      total_.dense_layers +=
          config_.number("n_shared_experts", kMaxExperts, 0) * gated("moe_intermediate_size");
    } else if (family_.experts == Experts::qwen) {
      add_experts(config_.has("num_local_experts") ? "num_local_experts" : "num_experts",
                  "moe_intermediate_size");
      const std::int64_t shared = config_.number("shared_expert_intermediate_size", kMaxInner, 0);
      total_.dense_layers += 3 * width_ * shared;
      if (shared > 0) total_.small += width_;
    } else {
      const std::int64_t experts = add_experts("num_local_experts", "intermediate_size");
      if (family_.experts == Experts::llama4) total_.dense_layers += gated("intermediate_size");
      if (family_.type == "gpt_oss")
        total_.small += experts * (1 + 2 * config_.number("intermediate_size", kMaxInner) + width_);
    }
  }

  void count_windows() {
    const bool qwen = family_.type.starts_with("qwen");
    if (config_.flag("use_sliding_window", !qwen))
      model_.window = config_.number("sliding_window", kMaxTokens, 0);
    std::int64_t windowed = model_.layers;
    if (qwen) windowed -= config_.number("max_window_layers", kMaxLayers, 0);
    if (family_.full_every > 0)
      windowed -=
          model_.layers / config_.number("sliding_window_pattern", kMaxLayers, family_.full_every);

    if (const json& types = config_.list("layer_types"); !types.empty()) {
      if (std::ssize(types) != model_.layers)
        throw config_.error("layer_types", "not one for each layer");
      windowed = std::ranges::count(types, json("sliding_attention"));
      for (const json& type : types) {
        if (type == "sliding_attention" || type == "full_attention" || type == "chunked_attention")
          continue;
        throw config_.error("layer_types",
                            fmt::format("a layer of {:.40} cannot be sized", type.dump()));
      }
    }
    model_.window_layers = model_.window > 0 ? std::max<std::int64_t>(0, windowed) : 0;
  }

  const Config& config_;
  const Family& family_;
  Model& model_;
  Parameters& total_;
  std::int64_t width_;
};

Config parse_config(std::string_view text, const std::string& name) {
  const auto fail = [&](std::string_view what) {
    return base::InputError(fmt::format("{}: {}", base::printable(name), what));
  };
  json parsed;
  try {
    parsed = json::parse(text, [&](int depth, json::parse_event_t, json&) {
      if (depth > kMaxDepth)
        throw fail(fmt::format("nested deeper than the limit of {}", kMaxDepth));
      return true;
    });
  } catch (const json::parse_error& error) {
    throw fail(fmt::format("not valid JSON, at byte {}", error.byte));
  } catch (const json::out_of_range&) {
    throw fail("a number is too large to read");
  }
  if (!parsed.is_object()) throw fail("not a JSON object");
  return {std::move(parsed), name + ": "};
}

/// The language model's own config, with what it leaves to the outer one or to defaults.
Config text_config(const Config& outer) {
  Config text = outer.has("text_config") ? outer.object("text_config") : outer;
  for (const char* key :
       {"model_type", "tie_word_embeddings", "vocab_size", "quantization_config"}) {
    if (outer.has(key)) text.fill_in({{key, outer.json()[key]}});
  }
  const std::string_view type = family_of(text).type;
  if (type.starts_with("gemma")) text.fill_in({{"head_dim", 256U}});
  if (type == "gemma3") {
    // Its published configs leave out whatever equals the default in Hugging Face's class.
    text.fill_in({{"vocab_size", 262'208U},
                  {"num_attention_heads", 8U},
                  {"num_key_value_heads", 4U},
                  {"max_position_embeddings", 131'072U},
                  {"sliding_window", 4'096U}});
  }
  return text;
}

}  // namespace

Model parse_model(std::string_view json, std::string name) {
  const Config outer = parse_config(json, name);
  const Config text = text_config(outer);
  Model model{.name = std::move(name), .architecture = text.text("model_type")};
  Counter(text, family_of(text), model).count();
  if (text.has("quantization_config"))
    model.quantisation = read_quantisation(text.object("quantization_config"), model.layers);

  if (outer.has("vision_config")) {
    const auto vision = vision_parameters(outer, text.number("hidden_size", kMaxWidth));
    model.parameters.vision = vision.value_or(0);
    if (!vision)
      model.notes.emplace_back("its image encoder is not counted; add it to the overhead");
  }
  if (outer.has("audio_config"))
    model.notes.emplace_back("its audio encoder is not counted; add it to the overhead");
  if (text.number("num_nextn_predict_layers", kMaxLayers, 0) > 0)
    model.notes.emplace_back(
        "its layers for multi-token prediction are not counted; vLLM loads them only on request");
  if (model.parameters.total() > kMaxParameters)
    throw outer.error("parameters", "more than the limit of 100 trillion");
  return model;
}

}  // namespace slicefit::sizing
