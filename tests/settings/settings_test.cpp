#include "slicefit/settings/settings.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::settings;
using cluster::Isolation;

namespace {

const std::string kVersion1 = R"(version: 1
weights: {fragmentation: 2, topology: 0.5}
policy: spread
fastPath: true
classes:
  online: {isolation: [mig, whole], preemptible: false}
teams:
  - {name: search, namespaces: [search, lab], guaranteed: {gpus: 8}, limit: {gpus: 16.5}}
cards:
  - {id: T4, memoryMiB: 15000}
  - {id: A100X, like: A100-80GB, products: [Converged A100]}
  - id: Z1
    memoryMiB: 1000
    mig:
      computeSlices: 2
      memorySlices: 4
      profiles: [{name: 1g.half, computeSlices: 1, memorySlices: 2, starts: [0, 2]}]
)";

}  // namespace

TEST_CASE("settings of version 1 are read whole") {
  const Settings settings = parse_settings(kVersion1, "s");
  CHECK(settings.engine ==
        engine::Options{{.fragmentation = 2, .topology = 0.5},
                        cluster::Policy::spread,
                        true,
                        engine::Options().nominates_from_nodes,
                        {{{"online", {Isolation::mig, Isolation::whole}, false}},
                         {{"search", {"search", "lab"}, 8'000'000, 16'500'000}}}});
  const hardware::Catalogue catalogue(settings.cards);
  CHECK(catalogue.find("Tesla T4")->memory_mib == 15000);
  CHECK(catalogue.find("NVIDIA-Converged-A100")->mig.find("3g.40gb"));
  CHECK(catalogue.find("Z1")->mig.find("1g.half")->starts == 0b101);
}

TEST_CASE("every key is optional, and the example file shows the real defaults") {
  for (const char* text : {"", "# nothing\n", "---\n", "weights:\nteams:\n"}) {
    CHECK(parse_settings(text, "s").engine == engine::Options{});
  }
  engine::Options example = read_settings("config/slicefit.yaml").engine;
  example.tenancy = {};
  CHECK(example == engine::Options{});
}

TEST_CASE("a bad setting is named with its line") {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"version: 2\nfuture: 1", "s:1: version: 2 is newer"},
           {"\nweights:\n  topolgy: 1", "s:3: weights.topolgy: unknown key"},
           {"weights: {topology: -1}", "not a number from 0"},
           {"weights: {topology: .nan}", "not a number from 0"},
           {"weights: [1]", "weights: expected keys"},
           {"fastPath: maybe", "neither true nor false"},
           {"policy: pack\npolicy: spread", "s:2: policy: the key is given twice"},
           {"classes:\n  a:\n    isolation:\n      - vgpu", "s:4: classes.a.isolation[0]"},
           {"classes: {a: {isolation: []}}", "no pod run"},
           {"teams: [{name: a}, {name: a}]", "given twice"},
           {"teams: [{name: a, guaranteed: {gpus: 2}, limit: {gpus: 1}}]", "above limit"},
           {"teams: [{name: a, limit: 4}]", "teams[0].limit: expected keys"},
           {"cards: [{id: Z1}]", "needs id and memoryMiB"},
           {"a: 1\n---\nb: 2", "s:3: a second YAML document"},
           {", a", "a stray comma"},
           {"{version: 1},", "a stray comma"},
           {"weights: {\n", "not valid YAML"},
           {std::string(100'000, '['), "nested too deeply"}}) {
    CHECK_REFUSED(parse_settings(text, "s"), cause);
  }
}

TEST_CASE("a damaged file is read or refused, and fails in no other way") {
  rc::prop("any few edits", [] {
    std::string text = kVersion1;
    for (int edits = test::pick(1, 4); edits > 0; --edits) {
      text.replace(static_cast<std::size_t>(test::pick(0, static_cast<int>(text.size()) - 1)),
                   static_cast<std::size_t>(test::pick(0, 3)),
                   test::one_of({"", "[", "{", "\n", ": ", "- ", "99", "*x", "~", "? "}));
    }
    try {
      RC_ASSERT(hardware::Catalogue(parse_settings(text, "s").cards).find("A30") != nullptr);
    } catch (const base::InputError& error) {
      RC_ASSERT(std::string_view(error.what()).starts_with("s:"));
    }
  });
}

TEST_CASE("new weights replace the old, and the rest of the file stays") {
  placement::Weights weights;
  weights.host = 0.0012;
  const std::string kept = "# Why it is on.\nfastPath: true # still\n";
  for (const std::string& text :
       std::vector<std::string>{kept, "weights: {host: 9}\n" + kept, kept + "weights:\n",
                                "---\nweights:\n  host: 9\n# A note.\n\n  drain: 9\n\n" + kept,
                                "weights: {\n  host: 9\n}\r\n" + kept}) {
    const std::string changed = with_weights(text, weights);
    CHECK(changed.find(kept) != std::string::npos);
    CHECK(parse_settings(changed, "s").engine.weights == weights);
  }
  CHECK(with_weights("weights:\n  # Why.\n  host: 0.0012\n", weights)
            .ends_with("Why.\n  host: 0.0012\n"));
  CHECK(with_weights("# Only this.", weights).starts_with("# Only this.\nversion: 1\nweights:"));
  for (const char* text : {"null", "~\n", "---\n---\nversion: 1\n"})
    CHECK(parse_settings(with_weights(text, weights), "s").engine.weights == weights);
  CHECK_REFUSED(with_weights("{teams: [{name: '\xFF: b'}]}", weights), "UTF-8");
  const Settings tied = parse_settings(
      with_weights("weights: {host: &n 2}\nteams: [{name: a, limit: {gpus: *n}}]", weights), "s");
  CHECK(tied.engine.weights == weights);
  CHECK(tied.engine.tenancy.teams.at(0).limit_micro == 2'000'000);
  CHECK(parse_settings(with_weights(R"({"fastPath": true})", weights), "s").engine ==
        engine::Options{.weights = weights, .fast_path = true});
}

TEST_CASE("the levels of the tree are a list of labels, or a cloud's name") {
  const auto levels = [](const std::string& text) {
    return parse_settings("gangs: {" + text + "}", "s").engine.tenancy.levels;
  };
  CHECK(levels("levels: GKE").at(1) == "cloud.google.com/gce-topology-subblock");
  CHECK(levels("topologyLabel: rack") == levels("levels: [rack]"));
  CHECK_REFUSED(levels("levels: rack"), "neither a list of node labels nor one of aws, gke");
  CHECK_REFUSED(levels("levels: [a, a]"), "twice");
  CHECK_REFUSED(levels("levels: [a], topologyLabel: b"), "not one of gangs.levels");
  CHECK_REFUSED(levels("levels: [a, b, c, d, e, f, g, h, i]"), "more than 8");
}
