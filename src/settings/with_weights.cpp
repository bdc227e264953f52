#include <algorithm>
#include <utility>

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/settings/settings.hpp"

#include "document.hpp"

namespace slicefit::settings {
namespace {

/// Replaces the lines of the `weights` key, or adds them at the end.
std::string spliced(const std::string& text, const YAML::Node& root, const std::string& block) {
  const std::vector<std::string_view> lines = base::lines(text);
  std::size_t first = lines.size();
  std::size_t last = first;
  for (const auto& entry : root) {
    if (entry.first.Scalar() != "weights") continue;
    first = static_cast<std::size_t>(entry.first.Mark().line);
    last = first + 1;
    // A comment at the margin belongs to the next key, unless more of this one follows it.
    for (std::size_t at = last; at < lines.size(); ++at) {
      if (base::trim(lines[at]).empty() || lines[at].starts_with('#')) continue;
      if (lines[at].find_first_of(" }") != 0) break;
      last = at + 1;
    }
  }
  std::string result;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    if (at == first) result += block;
    if (at < first || at >= last) result.append(lines[at]).push_back('\n');
  }
  return first == lines.size() ? result + block : result;
}

bool means(const std::string& text, const Settings& expected) {
  try {
    const Settings read = parse_settings(text, {});
    return read.engine == expected.engine && read.cards == expected.cards;
  } catch (const base::InputError&) {
    return false;
  }
}

}  // namespace

std::string with_weights(const std::string& text, const placement::Weights& weights) {
  Settings expected = parse_settings(text, "the settings");
  YAML::Node root = load_document(text, {});
  if (std::exchange(expected.engine.weights, weights) == weights && !root.IsNull()) return text;
  std::string block = "weights:\n";
  for (const auto& [name, member] : placement::kWeightKeys) {
    block += fmt::format("  {}: {}\n", name, weights.*member);
  }
  if (root.IsNull()) {
    std::string fresh = fmt::format("version: {}\n{}", kSettingsVersion, block);
    std::string after_comments = text + (text.empty() ? "" : "\n") + fresh;
    return means(after_comments, expected) ? after_comments : fresh;
  }
  if (root.Style() == YAML::EmitterStyle::Block && root.Mark().column == 0) {
    std::string result = spliced(text, root, block);
    if (means(result, expected)) return result;
  }
  // JSON has no lines to keep, and an anchor among the weights ties other lines to theirs.
  root.remove("weights");
  root["weights"] = YAML::Load(block)["weights"];
  std::string rewritten = YAML::Dump(root) + "\n";
  if (means(rewritten, expected)) return rewritten;
  throw base::InputError("the settings have characters that cannot be written back; save as UTF-8");
}

}  // namespace slicefit::settings
