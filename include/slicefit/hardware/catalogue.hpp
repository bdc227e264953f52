#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "slicefit/hardware/mig.hpp"

namespace slicefit::hardware {

inline constexpr std::int64_t kMaxCardMemoryMib = std::int64_t{1} << 24;

struct CardModel {
  std::string id{};                     ///< "A100-80GB".
  std::int64_t memory_mib = 0;          ///< As nvidia-smi reports it, or 0 if unknown.
  int nvlink_gb_per_s = 25;             ///< One link, one direction.
  std::vector<std::string> products{};  ///< The names that drivers and traces give it.
  MigGeometry mig{};
  bool has_nvlink = true;  ///< Else no machine can link two of them.

  bool operator==(const CardModel&) const = default;
};

using ModelPtr = std::shared_ptr<const CardModel>;

/// The card models that slicefit knows: the built-in ones and those added by the settings.
class Catalogue {
 public:
  /// An entry of `extra` replaces the built-in model with the same id.
  explicit Catalogue(const std::vector<CardModel>& extra = {});

  /// The model with this id or product name, or null. Case, punctuation and the vendor's name do
  /// not matter, so NVML names and GFD labels both match.
  [[nodiscard]] ModelPtr find(std::string_view name) const;

  /// As `find`, but any other name stands for a card of unknown memory, without MIG.
  [[nodiscard]] ModelPtr find_or_unknown(std::string_view name) const;

  [[nodiscard]] const std::vector<ModelPtr>& models() const { return models_; }

 private:
  void add(CardModel model);

  std::vector<ModelPtr> models_;
  std::unordered_map<std::string, std::size_t> index_by_key_;
};

/// What is left of a model name once case, punctuation and the vendor's name are dropped.
[[nodiscard]] std::string model_key(std::string_view name);

}  // namespace slicefit::hardware
