#include "cards.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"

namespace slicefit::settings {
namespace {

using hardware::CardModel;
using hardware::kMaxCardMemoryMib;
using hardware::MigGeometry;
using hardware::MigProfile;

constexpr std::size_t kMaxProfiles = 32;

int slices(const Setting& value, int most) { return static_cast<int>(value.integer(1, most)); }

/// The name becomes part of a Kubernetes resource name.
std::string profile_name(const Setting& value) {
  std::string name = value.text();
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '+' || c == '-';
  };
  if (name.size() > 40 || !std::ranges::all_of(name, allowed) ||
      std::isalnum(static_cast<unsigned char>(name.back())) == 0) {
    throw value.error(fmt::format("{} is not a profile name such as 3g.40gb", base::quote(name)));
  }
  return name;
}

MigProfile read_profile(const Setting& entry, const MigGeometry& card) {
  MigProfile profile;
  const auto read_starts = [&](const Setting& list) {
    for (const Setting& start : list.items()) {
      const auto last = card.memory_slices - std::max(1, profile.memory_slices);
      profile.starts |= static_cast<hardware::StartSet>(1U << start.integer(0, last));
    }
  };
  entry.read({
      {"name", [&](auto& v) { profile.name = profile_name(v); }},
      {"computeSlices", [&](auto& v) { profile.compute_slices = slices(v, card.compute_slices); }},
      {"memorySlices", [&](auto& v) { profile.memory_slices = slices(v, card.memory_slices); }},
      {"starts", read_starts},
      {"memoryMiB", [&](auto& v) { profile.memory_mib = v.integer(1, kMaxCardMemoryMib); }},
  });
  if (profile.name.empty() || profile.compute_slices == 0 || profile.memory_slices == 0 ||
      profile.starts == 0) {
    throw entry.error("a profile needs name, computeSlices, memorySlices and starts");
  }
  if (card.find(profile.name) != nullptr) throw entry.error("the profile is given twice");
  return profile;
}

MigGeometry read_geometry(const Setting& entry) {
  MigGeometry card;
  const auto read_profiles = [&](const Setting& list) {
    if (card.compute_slices == 0 || card.memory_slices == 0) {
      throw entry.error("needs computeSlices and memorySlices");
    }
    if (list.items().size() > kMaxProfiles) {
      throw list.error(fmt::format("more than the limit of {} profiles", kMaxProfiles));
    }
    for (const Setting& item : list.items()) card.profiles.push_back(read_profile(item, card));
  };
  entry.read({
      {"computeSlices", [&](auto& v) { card.compute_slices = slices(v, hardware::kMaxSlices); }},
      {"memorySlices", [&](auto& v) { card.memory_slices = slices(v, hardware::kMaxSlices); }},
      {"profiles", read_profiles},
  });
  if (std::ranges::all_of(card.profiles, &MigProfile::takes_media)) {
    throw entry.error("needs at least one profile without +me");
  }
  return card;
}

CardModel read_card(const Setting& entry, const hardware::Catalogue& builtin) {
  CardModel card;
  const auto read_id = [&](const Setting& value) {
    const auto known = builtin.find(value.text());
    const bool same_id =
        known && hardware::model_key(known->id) == hardware::model_key(value.text());
    card = same_id ? *known : CardModel{.id = value.text()};
  };
  const auto read_like = [&](const Setting& value) {
    const auto known = builtin.find(value.text());
    if (!known)
      throw value.error(fmt::format("{} is not a built-in model", base::quote(value.text())));
    card = {card.id,       known->memory_mib, known->nvlink_gb_per_s,
            card.products, known->mig,        known->has_nvlink};
  };
  const auto read_products = [&](const Setting& list) {
    for (std::string& product : list.texts()) card.products.push_back(std::move(product));
  };
  entry.read({
      {"id", read_id},
      {"like", read_like},
      {"products", read_products},
      {"memoryMiB", [&](auto& v) { card.memory_mib = v.integer(1, kMaxCardMemoryMib); }},
      {"nvlinkGBps",
       [&](auto& v) { card.nvlink_gb_per_s = static_cast<int>(v.integer(1, 10'000)); }},
      {"mig", [&](auto& v) { card.mig = read_geometry(v); }},
  });
  if (card.id.empty() || card.memory_mib == 0) throw entry.error("a card needs id and memoryMiB");
  return card;
}

}  // namespace

std::vector<CardModel> read_cards(const Setting& list) {
  const hardware::Catalogue builtin;
  std::vector<CardModel> cards;
  for (const Setting& entry : list.items()) {
    CardModel card = read_card(entry, builtin);
    if (std::ranges::any_of(cards, [&](const CardModel& earlier) {
          return hardware::model_key(earlier.id) == hardware::model_key(card.id);
        })) {
      throw entry.error(fmt::format("card {} is given twice", base::quote(card.id)));
    }
    cards.push_back(std::move(card));
  }
  return cards;
}

}  // namespace slicefit::settings
