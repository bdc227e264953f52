#include <fmt/core.h>

#include "slicefit/sizing/fits.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::sizing;
using namespace slicefit::test;

namespace {

constexpr double kGiB = 1 << 30;

/// 2 layers of width 64, with 4 heads of 16. Later keys win.
Model tiny(const std::string& more = "") {
  return parse_model(
      R"({"model_type":"llama","num_hidden_layers":2,"hidden_size":64,"intermediate_size":128,)"
      R"("num_attention_heads":4,"vocab_size":100,"max_position_embeddings":1024)" +
          more + "}",
      "tiny");
}

Footprint on(int cards, const Model& model, const cluster::Serving& serving = {}) {
  return footprint(deploy(model, serving, {}), cards);
}

const Model& mistral_small() {
  static const Model kModel = parse_model(
      R"({"model_type":"mistral3","text_config":{"model_type":"mistral","num_hidden_layers":40,
          "hidden_size":5120,"intermediate_size":32768,"num_attention_heads":32,"num_key_value_heads":8,
          "head_dim":128,"vocab_size":131072,"max_position_embeddings":131072},
          "vision_config":{"model_type":"pixtral","num_hidden_layers":24,"hidden_size":1024,
          "intermediate_size":4096,"patch_size":14}})",
      "Mistral-Small-3.2");
  return kModel;
}

}  // namespace

TEST_CASE("vLLM's start-up figures follow from its overheads") {
  struct Start {
    const Model* model;
    const char* weights;
    int cards;
    double total_gib, utilization, overhead_gib, kv_gib;
  };
  for (const Start& start : {
           Start{find_model("Llama-3.1-8B"), "", 1, 79.18, 0.9, 4.89, 51.38},
           Start{find_model("Qwen3-32B"), "", 1, 79.18, 0.9, 5.78, 4.45},
           Start{find_model("Qwen3-32B"), "", 2, 79.18, 0.9, 6.18, 34.49},
           Start{find_model("gpt-oss-20b"), "", 1, 79.18, 0.9, 7.51, 50.28},
           Start{&mistral_small(), "", 1, 79.18, 0.95, 2.26, 28.20},
           Start{find_model("Llama-3.1-8B"), "", 1, 22.07, 0.9, 0.27, 4.60},
           Start{find_model("Llama-3.1-8B"), "", 1, 47.54, 0.4, 1.25, 2.78},
           Start{find_model("Qwen2.5-7B"), "awq", 1, 8.00, 0.7, 1.45, -1.05},
       }) {
    Deployment deployment =
        deploy(*start.model, {.weights = start.weights}, {start.overhead_gib * 1024, 0});
    deployment.utilization = start.utilization;
    const auto room =
        kv_room_bytes(deployment, start.cards, std::llround(start.total_gib * 1024) + kDriverMib);
    CHECK(room / kGiB == Approx(start.kv_gib).epsilon(0.03));
  }
  CHECK(on(1, mistral_small()).kv_per_token == 163'840);
  CHECK(on(1, mistral_small()).weights / kGiB == Approx(44.76).epsilon(0.002));
}

TEST_CASE("parameters follow the architecture") {
  const std::int64_t layer = 4 * 64 * 64 + 3 * 64 * 128 + 2 * 64;
  const std::int64_t dense = 2 * layer + 64 + std::int64_t{2} * 6'400;
  CHECK(tiny().parameters.total() == dense);
  CHECK(tiny(R"(,"tie_word_embeddings":true)").parameters.total() == dense - 6'400);
  CHECK(tiny(R"(,"num_key_value_heads":1)").parameters.total() ==
        dense - std::int64_t{2} * 2 * 64 * 48);
  CHECK(tiny(R"(,"model_type":"qwen2")").parameters.total() == dense + std::int64_t{2} * 3 * 64);
  CHECK(tiny(R"(,"model_type":"mixtral","num_local_experts":3)").parameters.total() ==
        dense + std::int64_t{2} * (2 * 3 * 64 * 128 + 3 * 64));
  CHECK(
      tiny(
          R"(,"model_type":"qwen3_moe","num_experts":4,"moe_intermediate_size":8,"mlp_only_layers":[0])")
          .parameters[Part::experts] == 4 * 3 * 64 * 8);
}

TEST_CASE("a nested config is read, with Gemma 3's defaults") {
  const Model model = parse_model(
      R"({"model_type":"gemma3","text_config":{"model_type":"gemma3_text","hidden_size":2560,
          "intermediate_size":10240,"num_hidden_layers":34,"sliding_window":1024}})",
      "gemma");
  CHECK(model.parameters.total() == 3'880'263'168);
  CHECK(on(1, model, {.context = 4096}).kv_per_sequence == 4096 * (5 * 4096 + 29 * 1024));
}

TEST_CASE("a window counts only where the model uses it") {
  const auto cached = [](const std::string& more) {
    return on(1, tiny(R"(,"sliding_window":64)" + more)).kv_per_sequence / 256;
  };
  CHECK(cached(R"(,"model_type":"mistral")") == 128);
  CHECK(cached(R"(,"model_type":"qwen2")") == 2048);
  CHECK(cached(R"(,"model_type":"qwen2","use_sliding_window":true,"max_window_layers":1)") == 1088);
  CHECK(cached(R"(,"layer_types":["full_attention","sliding_attention"])") == 1088);
}

TEST_CASE("the cache splits down to one KV head, and MLA's not at all") {
  const Model& qwen = *find_model("Qwen2.5-7B");
  CHECK(on(4, qwen).kv_per_token == 57'344 / 4);
  CHECK(why_no_split(deploy(qwen, {}, {}), 8) ==
        "its 28 attention heads do not divide among 8 cards");
  CHECK(on(8, *find_model("Qwen3-30B-A3B")).kv_per_token == 98'304 / 4);
  CHECK(on(8, *find_model("DeepSeek-V3")).kv_per_token == 70'272);
  CHECK(on(1, qwen, {.kv_cache = "FP8"}).kv_per_token == 57'344 / 2);
}

TEST_CASE("quantisation is read from the config, and spares the embeddings") {
  const auto bits = [](const std::string& config) {
    return tiny(R"(,"quantization_config":)" + config).quantisation.bits[Part::dense];
  };
  CHECK(bits(R"({"quant_method":"gptq","bits":8,"group_size":-1})") == 8);
  CHECK(bits(R"({"quant_method":"awq","bits":4,"group_size":128})") == 4.15625);
  CHECK(bits(R"({"quant_method":"modelopt","quant_algo":"NVFP4"})") == 4.5);
  CHECK(bits(R"({"quant_method":"bitsandbytes","load_in_4bit":true})") == 4.5);
  CHECK(
      bits(
          R"({"quant_method":"compressed-tensors","config_groups":{"a":{"weights":{"num_bits":4,"group_size":32}}}})") ==
      4.5);
  CHECK(on(1, *find_model("DeepSeek-V3")).weights / kGiB == Approx(625).epsilon(0.005));
  // As vLLM's logs have them, with the padding of the experts.
  CHECK(on(1, *find_model("gpt-oss-20b")).weights / kGiB == Approx(13.47).epsilon(0.02));
  CHECK(on(1, *find_model("gpt-oss-120b")).weights / kGiB == Approx(65.97).epsilon(0.002));
  CHECK(on(4, *find_model("Qwen3-30B-A3B")).weights / kGiB == Approx(14.25).epsilon(0.002));
  CHECK(on(1, *find_model("Qwen2.5-7B"), {.weights = "int4"}).weights / kGiB ==
        Approx(5.20).epsilon(0.005));
}

TEST_CASE("what cannot be sized is refused by name") {
  CHECK_REFUSED(tiny(R"(,"model_type":"jamba")"), "\"jamba\" cannot be sized");
  CHECK_REFUSED(tiny(R"(,"layer_types":["linear_attention","full_attention"])"),
                "linear_attention");
  CHECK_REFUSED(tiny(R"(,"quantization_config":{"quant_method":"aqlm"})"), "aqlm");
  CHECK_REFUSED(tiny(R"(,"hidden_size":null)"), "hidden_size: missing");
  CHECK_REFUSED(tiny(R"(,"vocab_size":-1)"), "vocab_size");
  CHECK_REFUSED(tiny(R"(,"num_attention_heads":0)"), "num_attention_heads");
  CHECK_REFUSED(parse_model(std::string(1000, '['), "deep"), "nested deeper");
  CHECK_REFUSED(parse_model("{}", "empty"), "model_type");
}

TEST_CASE("a model is found by the names that it is published under") {
  CHECK(find_model("meta-llama/Meta-Llama-3.1-8B-Instruct") == find_model("llama-3.1-8b"));
  CHECK(find_model("mistralai/Mistral-7B-Instruct-v0.3")->name == "Mistral-7B-v0.3");
  CHECK(find_model("google/gemma-2-9b-it")->name == "Gemma-2-9B");
  CHECK(find_model("Qwen/Qwen3-32B-AWQ") == nullptr);
}

TEST_CASE("fits are the devices that hold the deployment, and no more than their concurrency") {
  rc::prop("for any model and load", [] {
    const Model& model =
        builtin_models().at(pick(0, static_cast<int>(builtin_models().size()) - 1));
    Deployment deployment =
        deploy(model, {.context = pick(1, 40'000), .concurrency = pick(1, 64)}, {});
    std::int64_t taken_mib = 0;
    for (const Fit& fit : fits(deployment, catalogue().models())) {
      const auto* profile = fit.card->mig.find(fit.profile);
      const std::int64_t mib = profile != nullptr ? profile->memory_mib : fit.card->memory_mib;
      Deployment most = deployment;
      most.concurrency = fit.max_concurrency;
      RC_ASSERT(fit.max_concurrency >= deployment.concurrency);
      RC_ASSERT(device_mib(most, fit.cards) <= mib);
      ++most.concurrency;
      RC_ASSERT(device_mib(most, fit.cards) > mib);
      RC_ASSERT(fit.taken_mib > taken_mib - std::int64_t{1024} * kMaxGroup);
      taken_mib = fit.taken_mib;
    }
  });
}

TEST_CASE("any value in a config gives a size or an error") {
  rc::prop("and never a crash", [] {
    std::string more =
        fmt::format(R"(,"model_type":"{}")",
                    one_of({"llama", "gpt_oss", "deepseek_v3", "qwen3_moe", "llama4", "gemma3",
                            "gemma4", "qwen3_5", "nemotron_h", "deepseek_v4", "nemotron-nas"}));
    for (int left = pick(0, 12); left > 0; --left) {
      more +=
          fmt::format(R"(,"{}":{})",
                      one_of({"hidden_size", "num_hidden_layers", "head_dim", "num_key_value_heads",
                              "num_local_experts", "num_experts", "moe_intermediate_size",
                              "sliding_window", "layer_types", "text_config", "vision_config",
                              "quantization_config", "intermediate_size", "block_configs",
                              "hybrid_override_pattern", "moe_layer_freq", "linear_attn_config"}),
                      one_of({"0", "1", "4", "4096", "65536", "-1", "1e99", "18446744073709551615",
                              "null", "[]", "{}", "NaN", "[{},{}]", "\"M*\"", "\"x\"", "true"}));
    }
    try {
      const Model model = tiny(more);
      RC_ASSERT(
          device_mib(deploy(model, {.context = kMaxContext, .concurrency = kMaxConcurrency}, {}),
                     1) > kDriverMib);
    } catch (const base::InputError& error) {
      RC_ASSERT(std::string_view(error.what()).starts_with("tiny: "));
    }
  });
}

TEST_CASE("what a checkpoint leaves unquantised is never counted small") {
  const auto bits = [](const std::string& more) {
    return tiny(R"(,"quantization_config":{"quant_method":"fp8",)" + more + "}")
        .quantisation.bits[Part::dense];
  };
  CHECK(bits(R"("ignore":["lm_head","re:.*mlp.gate$","model.layers.2*"])") == 8);
  CHECK(bits(R"("ignore":["model.layers.0.*"])") == 12);
  CHECK(bits(R"("ignore":["re:.*mlp.*"])") == 16);
  CHECK(bits(R"("ignore":["model.layers.1.mlp.down_proj","model.layers.0.self_attn*"])") ==
        Approx(56.0 / 6));
  CHECK(bits(R"x("ignore":["re:.*(lm_head|(?:up|down)_proj).*"])x") == Approx(40.0 / 3));
  CHECK(bits(R"("ignore":["re:model\\.layers\\.[1-9]\\..*"])") == 12);
  CHECK(bits(R"("quant_method":"compressed-tensors","config_groups":{"a":{"weights":{"num_bits":4},
      "targets":["re:model\\.layers\\.0\\..*down_proj"]}})") == 14);
  CHECK_REFUSED(bits(R"x("ignore":["re:(?!.*experts).*"])x"), "cannot be sized");
  CHECK_REFUSED(bits(R"("quant_method":"gptq","bits":4,"dynamic":{"+:.*":{"bits":8}})"),
                "mixed precision");
}

TEST_CASE("a wildcard after a layer's number stands for further digits too") {
  const auto bits = [](const std::string& pattern) {
    return parse_model(R"({"model_type":"llama","num_hidden_layers":22,"hidden_size":64,
        "intermediate_size":128,"num_attention_heads":4,"vocab_size":100,
        "max_position_embeddings":1024,"quantization_config":{"quant_method":"fp8","ignore":[")" +
                           pattern + "\"]}}",
                       "deep")
        .quantisation.bits[Part::dense];
  };
  for (const char* eleven_layers : {"model.layers.1*", "re:model.layers.1.*"})
    CHECK(bits(eleven_layers) == Approx(8 + 8 * 11.0 / 22));
  for (const char* one_layer : {"model.layers.1.*", R"(re:model\\.layers\\.1\\..*)"})
    CHECK(bits(one_layer) == Approx(8 + 8 * 1.0 / 22));
}

TEST_CASE("any pattern of modules gives a size or an error") {
  rc::prop("between the format's bits and 16", [] {
    std::string pattern;
    for (int left = pick(0, 16); left > 0; --left)
      pattern += one_of({"(", ")", "|", "(?:", "[", "]", "[0-1]", "-", "+", "layers.", "1", "mlp"});
    try {
      const Model model =
          tiny(R"(,"quantization_config":{"quant_method":"fp8","ignore":[")" + pattern + "\"]}");
      RC_ASSERT(model.quantisation.bits[Part::dense] >= 8);
      RC_ASSERT(model.quantisation.bits[Part::dense] <= 16);
    } catch (const base::InputError& error) {
      RC_ASSERT(std::string_view(error.what()).ends_with("cannot be sized"));
    }
  });
}

TEST_CASE("mixed precision counts each module at its own bits") {
  const Model model = tiny(R"(,"quantization_config":{"quant_algo":"MIXED_PRECISION",
      "quantized_layers":{"model.layers.0.mlp.up_proj":{"quant_algo":"W4A16_NVFP4"},
      "model.layers.1.mlp.up_proj":{"quant_algo":"FP8"},"lm_head":{"quant_algo":"FP8"}}})");
  CHECK(model.quantisation.bits[Part::dense] == Approx((4.5 + 8 + 4 * 16) / 6));
  CHECK(model.quantisation.bits[Part::output_head] == 8);
  CHECK(model.quantisation.bits[Part::query] == 16);
}

TEST_CASE("a model of each kind of layer has its published size") {
  struct Published {
    double billions;
    std::int64_t kv_per_token;
    const char* config;
  };
  for (const Published& each :
       {Published{31.6, 6'144, R"("model_type":"nemotron_h","hidden_size":2688,"head_dim":128,
             "hybrid_override_pattern":"MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEMEMEME",
             "num_attention_heads":32,"num_key_value_heads":2,"mamba_num_heads":64,"n_groups":8,
             "mamba_head_dim":64,"ssm_state_size":128,"conv_kernel":4,"n_routed_experts":128,
             "moe_intermediate_size":1856,"moe_shared_expert_intermediate_size":3712,
             "time_step_limit":[0.0,Infinity],"vocab_size":131072)"},
        Published{25.2, 25 * 8'192 + 5 * 4'096, R"("model_type":"gemma4_text","hidden_size":2816,
             "num_hidden_layers":30,"num_attention_heads":16,"num_key_value_heads":8,
             "num_global_key_value_heads":2,"attention_k_eq_v":true,"sliding_window":1024,
             "intermediate_size":2112,"num_experts":128,"moe_intermediate_size":704,
             "vocab_size":262144)"},
        Published{744, 78 * (1'152 + 132), R"("model_type":"glm_moe_dsa","hidden_size":6144,
             "num_hidden_layers":78,"num_attention_heads":64,"kv_lora_rank":512,"q_lora_rank":2048,
             "qk_nope_head_dim":192,"qk_rope_head_dim":64,"v_head_dim":256,"index_n_heads":32,
             "index_head_dim":128,"first_k_dense_replace":3,"intermediate_size":12288,
             "n_routed_experts":256,"n_shared_experts":1,"moe_intermediate_size":2048,
             "vocab_size":154880)"}}) {
    const Model model = parse_model(fmt::format("{{{}}}", each.config), "model");
    CHECK(model.parameters.total() / 1e9 == Approx(each.billions).epsilon(0.002));
    CHECK(on(1, model, {.context = 1}).kv_per_token == each.kv_per_token);
  }
}

TEST_CASE("one's own model does not answer to another publisher's name") {
  std::vector<Model> own(1, tiny());
  own.front().name = "acme/Qwen3-32B";
  CHECK(find_model("ACME/qwen3-32b", own) == own.data());
  CHECK(find_model("Qwen/Qwen3-32B", own) == find_model("Qwen3-32B"));
}
