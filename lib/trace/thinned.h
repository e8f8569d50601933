#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace optatlas {

// An evenly spaced sample of a sequence of any length, which always ends with its latest item.
// `Item` has a `step`, and steps rise.
template <typename Item, size_t kCapacity>
class Thinned {
  static_assert(kCapacity % 2 == 0);

 public:
  std::span<const Item> items() const { return {items_.data(), size_}; }

  // Null if there are no items.
  Item* latest() { return size_ == 0 ? nullptr : &items_[size_ - 1]; }

  void Append(const Item& item) {
    if (size_ > 0 && since_kept_ != 0) --size_;  // That item was held only for being the latest.
    if (size_ == kCapacity) {
      for (size_t i = 1; i < kCapacity / 2; ++i) items_[i] = items_[2 * i];
      size_ = kCapacity / 2;
      since_kept_ += stride_;
      stride_ *= 2;
    }
    since_kept_ = size_ == 0 ? 0 : (since_kept_ + 1) & (stride_ - 1);
    items_[size_++] = item;
  }

  // Drops the items from `step` on.
  void Rewind(int64_t step) {
    for (; size_ > 0 && items_[size_ - 1].step >= step; --size_) since_kept_ = 0;
  }

 private:
  std::array<Item, kCapacity> items_{};
  size_t size_ = 0;
  uint64_t stride_ = 1;  // A power of two.
  uint64_t since_kept_ = 0;
};

}  // namespace optatlas
