#pragma once

#include <memory>
#include <utility>

namespace slicefit::base {

/// A value that its copies share, and that takes no memory until it is set. Unset, it reads as
/// `T{}`. It is for the large parts of a pod that most pods lack.
template <class T>
class Shared {
 public:
  Shared() = default;
  Shared(T value) : value_(std::make_shared<const T>(std::move(value))) {}

  [[nodiscard]] bool is_set() const { return value_ != nullptr; }
  [[nodiscard]] const T& operator*() const { return value_ ? *value_ : kUnset; }
  [[nodiscard]] const T* operator->() const { return &**this; }

  /// Makes the value this one's own. The reference may be used until this one is next copied or
  /// edited.
  [[nodiscard]] T& edit() {
    auto own = std::make_shared<T>(**this);
    value_ = own;
    return *own;
  }

  bool operator==(const Shared& other) const { return value_ == other.value_ || **this == *other; }

 private:
  static inline const T kUnset{};

  std::shared_ptr<const T> value_;
};

}  // namespace slicefit::base
