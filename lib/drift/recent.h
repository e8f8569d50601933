#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace optatlas::drift {

// The newest items of a sequence, oldest first.
template <typename Item, size_t kCapacity>
class Recent {
 public:
  std::span<Item> items() { return {items_.data(), size_}; }
  std::span<const Item> items() const { return {items_.data(), size_}; }

  // Null if there are no items.
  Item* latest() { return size_ == 0 ? nullptr : &items_[size_ - 1]; }

  // When full, forgets the oldest item that is `expendable`, or else the oldest.
  template <typename Predicate>
  Item& Append(const Item& item, Predicate expendable) {
    if (size_ == kCapacity) {
      auto oldest = std::find_if(items_.begin(), items_.end(), expendable);
      if (oldest == items_.end()) oldest = items_.begin();
      std::copy(oldest + 1, items_.end(), oldest);
      --size_;
    }
    return items_[size_++] = item;
  }

 private:
  std::array<Item, kCapacity> items_{};
  size_t size_ = 0;
};

}  // namespace optatlas::drift
