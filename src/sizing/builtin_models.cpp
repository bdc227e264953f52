// The figures are those of each model's published config.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/sizing/model.hpp"

namespace slicefit::sizing {
namespace {

struct Row {
  const char* name;
  const char* type;
  int layers, width, inner, heads, kv_heads, head, vocabulary, context;
  const char* more = "";  ///< Further members of its config.
};

constexpr const char* kTied = R"(,"tie_word_embeddings":true)";
constexpr const char* kEightExperts = R"(,"num_local_experts":8)";
constexpr const char* kDeepSeekV3 =
    R"(,"n_routed_experts":256,"n_shared_experts":1,"moe_intermediate_size":2048)"
    R"(,"first_k_dense_replace":3,"kv_lora_rank":512,"q_lora_rank":1536,"qk_nope_head_dim":128)"
    R"(,"qk_rope_head_dim":64,"v_head_dim":128,"quantization_config":{"quant_method":"fp8"})";

// clang-format off
constexpr auto kRows = std::to_array<Row>({
    {"Llama-3.1-8B",     "llama",   32,  4096, 14336,  32,  8, 128, 128256, 131072},
    {"Llama-3.1-70B",    "llama",   80,  8192, 28672,  64,  8, 128, 128256, 131072},
    {"Llama-3.1-405B",   "llama",  126, 16384, 53248, 128,  8, 128, 128256, 131072},
    {"Mistral-7B-v0.3",  "mistral", 32,  4096, 14336,  32,  8, 128,  32768,  32768},
    {"Mixtral-8x7B",     "mixtral", 32,  4096, 14336,  32,  8, 128,  32000,  32768, kEightExperts},
    {"Mixtral-8x22B",    "mixtral", 56,  6144, 16384,  48,  8, 128,  32000,  65536, kEightExperts},
    {"Qwen2.5-7B",       "qwen2",   28,  3584, 18944,  28,  4, 128, 152064,  32768},
    {"Qwen3-0.6B",       "qwen3",   28,  1024,  3072,  16,  8, 128, 151936,  40960, kTied},
    {"Qwen3-1.7B",       "qwen3",   28,  2048,  6144,  16,  8, 128, 151936,  40960, kTied},
    {"Qwen3-8B",         "qwen3",   36,  4096, 12288,  32,  8, 128, 151936,  40960},
    {"Qwen3-32B",        "qwen3",   64,  5120, 25600,  64,  8, 128, 151936,  40960},
    {"Qwen3-30B-A3B", "qwen3_moe",  48,  2048,  6144,  32,  4, 128, 151936,  40960,
     R"(,"num_experts":128,"moe_intermediate_size":768)"},
    {"Qwen3-235B-A22B", "qwen3_moe", 94, 4096, 12288,  64,  4, 128, 151936,  40960,
     R"(,"num_experts":128,"moe_intermediate_size":1536)"},
    {"Gemma-2-9B",       "gemma2",  42,  3584, 14336,  16,  8, 256, 256000,   8192,
     R"(,"sliding_window":4096)"},
    {"DeepSeek-V2-Lite", "deepseek_v2", 27, 2048, 10944, 16, 16, 128, 102400, 163840,
     R"(,"n_routed_experts":64,"n_shared_experts":2,"moe_intermediate_size":1408)"
     R"(,"first_k_dense_replace":1,"kv_lora_rank":512,"qk_nope_head_dim":128)"
     R"(,"qk_rope_head_dim":64,"v_head_dim":128)"},
    {"DeepSeek-V3", "deepseek_v3",  61,  7168, 18432, 128, 128, 128, 129280, 163840, kDeepSeekV3},
    {"DeepSeek-R1", "deepseek_v3",  61,  7168, 18432, 128, 128, 128, 129280, 163840, kDeepSeekV3},
    {"gpt-oss-20b",      "gpt_oss", 24,  2880,  2880,  64,  8,  64, 201088, 131072,
     R"(,"num_local_experts":32,"attention_bias":true,"sliding_window":128)"
     R"(,"quantization_config":{"quant_method":"mxfp4"})"},
    {"gpt-oss-120b",     "gpt_oss", 36,  2880,  2880,  64,  8,  64, 201088, 131072,
     R"(,"num_local_experts":128,"attention_bias":true,"sliding_window":128)"
     R"(,"quantization_config":{"quant_method":"mxfp4"})"},
});
// clang-format on

Model model_of(const Row& row) {
  return parse_model(
      fmt::format(R"({{"model_type":"{}","num_hidden_layers":{},"hidden_size":{},)"
                  R"("intermediate_size":{},"num_attention_heads":{},"num_key_value_heads":{},)"
                  R"("head_dim":{},"vocab_size":{},"max_position_embeddings":{}{}}})",
                  row.type, row.layers, row.width, row.inner, row.heads, row.kv_heads, row.head,
                  row.vocabulary, row.context, row.more),
      row.name);
}

/// Tuning changes no size, so a tuned model goes by its base's name.
std::string key_of(std::string_view name) {
  std::string key = base::lower(name.substr(name.rfind('/') + 1)) + '-';
  if (key.starts_with("meta-")) key.erase(0, 5);
  for (const std::string_view word : {"-instruct-", "-it-", "-chat-", "-base-", "-v0.1-"}) {
    if (const auto at = key.find(word); at != std::string::npos) key.erase(at, word.size() - 1);
  }
  return key;
}

}  // namespace

const std::vector<Model>& builtin_models() {
  static const std::vector<Model> kModels = [] {
    std::vector<Model> models;
    std::ranges::transform(kRows, std::back_inserter(models), model_of);
    return models;
  }();
  return kModels;
}

const Model* find_model(std::string_view name, const std::vector<Model>& own) {
  // One's own may be a quantised copy of another publisher's, so it goes by its whole name.
  const auto exact = std::ranges::find(own, base::lower(name),
                                       [](const Model& each) { return base::lower(each.name); });
  if (exact != own.end()) return &*exact;
  const auto found = std::ranges::find(builtin_models(), key_of(name),
                                       [](const Model& each) { return key_of(each.name); });
  return found != builtin_models().end() ? &*found : nullptr;
}

}  // namespace slicefit::sizing
