#include "document.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

namespace slicefit::settings {
namespace {

/// At a comma outside any brackets, yaml-cpp would yield empty documents without end.
struct StallGuard : YAML::EventHandler {
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;
  int last_start = -1;

  void OnDocumentStart(const Mark& mark) override {
    if (std::exchange(last_start, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray comma");
  }
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, Anchor) override {}
  void OnAlias(const Mark&, Anchor) override {}
  void OnScalar(const Mark&, const std::string&, Anchor, const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, Anchor, Style) override {}
  void OnMapEnd() override {}
};

}  // namespace

YAML::Node load_document(const std::string& text, const std::string& source) {
  const auto fail = [&](const YAML::Mark& mark, std::string_view what) {
    return base::InputError(fmt::format("{}:{}: {}", source, std::max(mark.line, 0) + 1, what));
  };
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (StallGuard guard; parser.HandleNextDocument(guard);) {
    }
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto given = [](const YAML::Node& document) { return !document.IsNull(); };
    const auto first = std::ranges::find_if(documents, given);
    if (first == documents.end()) return {};
    if (const auto second = std::find_if(first + 1, documents.end(), given);
        second != documents.end()) {
      throw fail(second->Mark(), "a second YAML document; the settings are one");
    }
    return *first;
  } catch (const YAML::DeepRecursion& error) {
    throw fail(error.mark, "nested too deeply");
  } catch (const YAML::Exception& error) {
    throw fail(error.mark, fmt::format("not valid YAML: {}", base::printable(error.msg)));
  }
}

}  // namespace slicefit::settings
