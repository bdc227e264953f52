#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What of an LLM's architecture decides its memory.
namespace slicefit::sizing {

/// How a checkpoint stores the matrices that it quantises.
struct Quantisation {
  std::string name{};  ///< Empty if it is not quantised.
  double bits = 16;    ///< For each parameter, with its part of the scales and zero points.
  bool attention = true;
  bool dense_layers = true;  ///< Feed-forward layers, but for routed experts.
  bool output_head = false;

  bool operator==(const Quantisation&) const = default;
};

/// Parameters, by how they are quantised and split over cards.
struct Parameters {
  std::int64_t embeddings = 0;
  std::int64_t output_head = 0;  ///< 0 if it is tied to the embeddings.
  std::int64_t attention = 0;    ///< Query and output.
  std::int64_t key_value = 0;    ///< Split no further than the KV heads.
  std::int64_t latent = 0;       ///< MLA's down-projections, which every card keeps.
  std::int64_t dense_layers = 0;
  std::int64_t experts = 0;
  std::int64_t small = 0;   ///< Norms, routers and biases: never quantised, and on every card.
  std::int64_t vision = 0;  ///< Never quantised.

  [[nodiscard]] std::int64_t total() const {
    return embeddings + output_head + attention + key_value + latent + dense_layers + experts +
           small + vision;
  }
  bool operator==(const Parameters&) const = default;
};

struct Model {
  std::string name{};
  std::string architecture{};  ///< Its `model_type`.
  Parameters parameters{};
  Quantisation quantisation{};

  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;        ///< 1 under MLA, whose cache is not split.
  std::int64_t kv_head_values = 0;  ///< What one head of one layer caches for a token.
  std::int64_t window_layers = 0;   ///< Those that look back over `window` tokens alone.
  std::int64_t window = 0;
  std::int64_t max_context = 0;      ///< 0 if the config does not say.
  std::vector<std::string> notes{};  ///< What is left out of the figures.

  bool operator==(const Model&) const = default;
};

/// Reads a Hugging Face `config.json`. Throws InputError, also for an architecture or a
/// quantisation that it does not know.
[[nodiscard]] Model parse_model(std::string_view json, std::string name);

/// One of 16-bit, fp8, int8, int4 (awq, gptq), nvfp4 and mxfp4. Throws InputError.
[[nodiscard]] Quantisation parse_weights_format(std::string_view name);

[[nodiscard]] const std::vector<Model>& builtin_models();

/// The model of `own` that has this name, or else the built-in one that it means: for those, the
/// publisher and an ending such as "-Instruct" do not matter. Null if there is none.
[[nodiscard]] const Model* find_model(std::string_view name, const std::vector<Model>& own = {});

}  // namespace slicefit::sizing
