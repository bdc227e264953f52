#include "slicefit/hardware/catalogue.hpp"

#include <algorithm>
#include <cctype>

#include "slicefit/base/text.hpp"

#include "builtin_cards.hpp"

namespace slicefit::hardware {

std::string model_key(std::string_view name) {
  std::string key = base::lower(name);
  std::erase_if(key, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  for (const std::string_view prefix : {"nvidia", "tesla", "geforce"}) {
    while (key.starts_with(prefix) && key != prefix) key.erase(0, prefix.size());
  }
  return key;
}

Catalogue::Catalogue(const std::vector<CardModel>& extra) {
  for (CardModel& model : builtin_cards()) add(std::move(model));
  for (const CardModel& model : extra) add(model);
}

void Catalogue::add(CardModel model) {
  const auto same_id = std::ranges::find(
      models_, model_key(model.id), [](const ModelPtr& known) { return model_key(known->id); });
  const auto index = static_cast<std::size_t>(same_id - models_.begin());
  models_.resize(std::max(models_.size(), index + 1));
  index_by_key_[model_key(model.id)] = index;
  for (const std::string& product : model.products) index_by_key_[model_key(product)] = index;
  models_[index] = std::make_shared<const CardModel>(std::move(model));
}

ModelPtr Catalogue::find(std::string_view name) const {
  const auto found = index_by_key_.find(model_key(name));
  return found == index_by_key_.end() ? nullptr : models_[found->second];
}

ModelPtr Catalogue::find_or_unknown(std::string_view name) const {
  if (ModelPtr known = find(name)) return known;
  return std::make_shared<const CardModel>(CardModel{.id = std::string(name)});
}

}  // namespace slicefit::hardware
