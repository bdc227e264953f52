#include "modules.hpp"

#include <algorithm>
#include <cstring>

#include "slicefit/base/text.hpp"

namespace slicefit::sizing {
namespace {

struct Words {
  std::vector<std::string_view> any;
  std::vector<Part> parts;
};

/// The first row that has a word of the name counts.
const std::vector<Words>& words() {
  using enum Part;
  static const std::vector<Words> kWords{
      {{"vis", "projector", "patch_merge", "mtp", "embed", "norm", "conv", "index", "router",
        "e_score", "expert_gate", "in_proj_a", "in_proj_b", "eh_proj"},
       {}},
      {{"head"}, {output_head}},
      {{"shared_expert"}, {shared_experts}},
      {{"experts"}, {experts}},
      {{"linear_attn", "in_proj", "out_proj"}, {recurrent}},
      {{"q_a_proj", "kv_a_proj", "latent_proj"}, {latent}},
      {{"qkv_proj"}, {query, key_value}},
      {{"q_proj", "q_b_proj", "kv_b_proj"}, {query}},
      {{"k_proj", "v_proj"}, {key_value}},
      {{"o_proj"}, {attention_output}},
      {{"attn"}, {query, key_value, attention_output, latent, recurrent}},
      {{"mlp.gate_", "mlp.up_", "mlp.down_", "mixer.up_", "mixer.down_"}, {dense}},
      {{"gate_proj", "up_proj", "down_proj"}, {dense, shared_experts, experts}},
      {{"gate"}, {}},
      {{"mlp", "ffn", "moe", "feed_forward"}, {dense, shared_experts, experts}},
      {{"mixer", "linear", "proj"}, matrices_of_layers()}};
  return kWords;
}

Module module_named(const std::string& text) {
  const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  Module module;
  constexpr std::string_view kLayers = "layers.";
  if (const auto at = text.find(kLayers); at != std::string::npos) {
    const std::string rest = text.substr(at + kLayers.size());
    const auto number = base::parse_integer(rest.substr(0, rest.find_first_not_of("0123456789")));
    if (number) module.layer = static_cast<std::size_t>(*number);
  }
  const auto row = std::ranges::find_if(
      words(), [&](const Words& each) { return std::ranges::any_of(each.any, has); });
  if (row != words().end()) module.parts = row->parts;
  if (row == words().end() && module.layer) module.parts = matrices_of_layers();
  const std::array named{has("gate_proj") || has("gate_up") || has(".w1"),
                         has("up_proj") || has(".w3"), has("down_proj") || has(".w2")};
  if (named != std::array<bool, 3>{}) module.matrices = named;
  return module;
}

/// The pattern with each choice in turn in place of its first group or range of digits. None if it
/// has no choice left.
std::vector<std::string> choices_of(const std::string& pattern) {
  std::size_t close = pattern.find(')');
  std::size_t open = pattern.rfind('(', close);
  std::vector<std::string> choices;
  if (close != std::string::npos && open != std::string::npos) {
    const std::size_t from = open + (pattern.compare(open, 3, "(?:") == 0 ? 3 : 1);
    choices = base::split(std::string_view(pattern).substr(from, close - from), "|");
  } else if (pattern.find('|') != std::string::npos) {
    return base::split(pattern, "|");
  } else if (open = pattern.find('['), close = open + 4;
             open != std::string::npos && close < pattern.size() && pattern[open + 2] == '-' &&
             pattern[close] == ']' && pattern.find_first_of("+*{", close) != close + 1) {
    for (char digit = '0'; digit <= '9'; ++digit) {
      if (pattern[open + 1] <= digit && digit <= pattern[open + 3]) choices.emplace_back(1, digit);
    }
  }
  for (std::string& each : choices) each.insert(0, pattern, 0, open).append(pattern, close + 1);
  return choices;
}

/// A wildcard right after a layer's number also stands for more digits: `layers.1*` has layer 12.
std::string with_longer_numbers(std::string pattern) {
  const std::size_t layers = pattern.find("layers");
  const std::size_t number = pattern.find_first_not_of("\\.", layers + std::strlen("layers"));
  const std::size_t end = pattern.find_first_not_of("0123456789", number);
  if (layers == std::string::npos || end == std::string::npos || end == number ||
      !pattern.substr(end).starts_with(pattern.starts_with("re:") ? ".*" : "*"))
    return pattern;
  return pattern.insert(end, "(.|[0-9]|[0-9][0-9])");
}

}  // namespace

const std::vector<Part>& matrices_of_layers() {
  using enum Part;
  static const std::vector kAll{query,     key_value, attention_output, latent,
                                recurrent, dense,     shared_experts,   experts};
  return kAll;
}

std::optional<std::vector<Module>> modules_named(std::string_view name) {
  constexpr int kMostSteps = 2'000;
  constexpr std::size_t kLongest = 1'000;
  std::vector<std::string> open{with_longer_numbers(base::lower(name))};
  std::erase(open.front(), '\\');
  if (name.size() > kLongest || name.find("(?!") != std::string_view::npos ||
      name.find("(?<!") != std::string_view::npos)
    return std::nullopt;
  std::vector<Module> modules;
  for (int step = 0; !open.empty(); ++step) {
    if (step == kMostSteps) return std::nullopt;
    const std::string pattern = std::move(open.back());
    open.pop_back();
    const std::vector<std::string> choices = choices_of(pattern);
    open.insert(open.end(), choices.begin(), choices.end());
    if (choices.empty()) modules.push_back(module_named(pattern));
  }
  return modules;
}

}  // namespace slicefit::sizing
