// argmin reduces 1-d slices: one for each index of the axes that are kept. Slices are visited in
// memory order, a batch at a time, by the loop that suits their layout.
#include <algorithm>
#include <mutex>

#include "argmin_loops.h"
#include "gather.h"
#include "huge_pages.h"
#include "kernels.h"
#include "parallel.h"
#include "scratch.h"

namespace cann_cpu {
namespace {

constexpr int64_t kBatch = 4096;

struct Slices {
  const char* data;
  const char* limit;  // the end of the input's last element
  Layout kept;        // out_strides are in the result, or for a full reduction in x
  Layout starts;      // the same, with all axes coalesced that continue each other in memory
  Axis along;
  bool reduce_all;
};

// For a full reduction any axis would do. Long slices leave few to compare afterwards.
const Axis* best_axis_to_reduce(const Layout& layout) {
  const auto merit = [](const Axis& a) {
    return std::pair(std::min<int64_t>(a.size, 64), -a.stride);
  };
  return std::max_element(layout.begin(), layout.end(),
                          [&](const Axis& a, const Axis& b) { return merit(a) < merit(b); });
}

Slices find_slices(const Input& x, int64_t dim) {
  Slices slices{x.data, x.data + x.item, {}, {}, {}, dim < 0};
  Axis kept[64];
  int rank = 0;
  const Layout whole(x);
  for (const Axis& axis : whole) slices.limit += (axis.size - 1) * axis.stride;
  if (slices.reduce_all) {
    const Axis* chosen = best_axis_to_reduce(whole);
    slices.along = *chosen;
    for (const Axis& axis : whole) {
      if (&axis != chosen && axis.stride != 0) kept[rank++] = axis;
    }
  } else {
    slices.along = {x.shape[dim], x.strides[dim] * x.item, 0};
    int64_t out_stride = 1;
    for (int64_t d = x.shape.size(); d-- > 0;) {
      if (d == dim || x.shape[d] == 1) continue;
      kept[rank++] = {x.shape[d], x.strides[d] * x.item, out_stride};
      out_stride *= x.shape[d];
    }
  }
  if (slices.along.stride == 0) slices.along.size = 1;  // all equal, so the first wins
  // As an unsigned number less one, a stride of 0 sorts outermost.
  std::sort(kept, kept + rank, [](const Axis& a, const Axis& b) {
    return uint64_t(a.stride) - 1 < uint64_t(b.stride) - 1;
  });
  for (int axis = 0; axis < rank; ++axis) {
    slices.kept.wrap(kept[axis]);
    slices.starts.wrap(kept[axis].size, kept[axis].stride);
  }
  return slices;
}

enum class Strategy {
  kRows,             // each slice is contiguous
  kColumns,          // neighbouring slices are
  kGatheredRows,     // neither: copy segments of one slice
  kGatheredColumns,  // or, if slices are short or far apart, one element of many slices
};

Strategy choose_strategy(const Slices& slices, int64_t item) {
  const Axis along = slices.along, across = slices.starts[0];
  if (along.stride == item && along.size > std::min<int64_t>(4, 16 / item)) return Strategy::kRows;
  if (across.stride == item && across.size * along.size >= 64) return Strategy::kColumns;
  const bool denser_along = across.stride == 0 || along.stride < across.stride;
  if (along.size >= 32 && (denser_along || slices.kept.count() < 16))
    return Strategy::kGatheredRows;
  return Strategy::kGatheredColumns;
}

// One thread's results for a batch of slices, and the scratch space to find them in.
template <class Order>
class Batch {
  using Loops = ArgminLoops<Order>;
  using Key = typename Loops::Key;
  using Best = typename Loops::Best;
  static constexpr int64_t kItem = Loops::kItem, kWidth = Loops::kWidth;
  static constexpr int64_t kFolded = 4 * kWidth;

 public:
  Batch(const Slices& slices, Strategy strategy)
      : slices_(slices),
        strategy_(strategy),
        room_(std::min(kBatch, slices.kept.count()) + kFolded + kWidth),
        keys_(room_),
        own_indices_(room_),
        indices_(own_indices_.get()),
        state_(strategy == Strategy::kRows ? 0 : 2 * (room_ / kWidth + 1)),
        buffer_(strategy == Strategy::kGatheredRows      ? kBatch * kItem
                : strategy == Strategy::kGatheredColumns ? Loops::kRowsAtOnce * room_ * kItem
                                                         : 0) {}

  Best operator[](int64_t slice) const { return {keys_.get()[slice], indices_[slice]}; }
  const int64_t* indices() const { return indices_; }

  // Reduces elements [begin, end) of `count` slices. Indices count from `begin`, and those of a
  // full batch can go straight to `target`.
  void reduce(int64_t first, int64_t count, int64_t begin, int64_t end, int64_t* target = nullptr) {
    indices_ = target ? target : own_indices_.get();
    const char* data = slices_.data + begin * slices_.along.stride;
    const int64_t n = end - begin;
    if (strategy_ == Strategy::kGatheredColumns) return gathered_columns(data, first, count, n);
    const int64_t stride = slices_.starts[0].stride;
    for_each_run(slices_.starts, first, count, [&](Run run, int64_t done) {
      const char* start = data + run.offset;
      if (strategy_ == Strategy::kRows) return rows(start, stride, run.count, n, done);
      if (strategy_ == Strategy::kColumns) return columns(start, run.count, n, done);
      for (int64_t i = 0; i < run.count; ++i) set(done + i, gathered_row(start + i * stride, n));
    });
  }

  // Takes in the result for a later segment of a slice, which starts at `offset`.
  void merge(int64_t slice, Best later, int64_t offset) {
    if (later.key < (*this)[slice].key) set(slice, {later.key, later.index + offset});
  }

 private:
  void set(int64_t slice, Best best) {
    keys_.get()[slice] = best.key;
    indices_[slice] = best.index;
  }

  CANN_HOT_LOOP void rows(const char* data, int64_t stride, int64_t count, int64_t n,
                          int64_t slice) {
    Key* __restrict keys = keys_.get() + slice;
    int64_t* __restrict indices = indices_ + slice;
    const char* limit = slices_.limit;
    const auto keep = [&](int64_t row, Best best) CANN_INLINE_LAMBDA {
      keys[row] = best.key;
      indices[row] = best.index;
    };
    if (n <= Loops::kShortRow) {
      for (int64_t row = 0; row < count; ++row) {
        prefetch(data + row * stride);
        keep(row, Loops::short_row(data + row * stride, n, limit));
      }
      return;
    }
    in_streams(count, n * kItem, [&](int64_t row, int64_t distance, int together) {
      const char* const first = data + row * stride;
      if (together == 1) return keep(row, Loops::long_row(first, n));
      const auto best = Loops::template long_rows<kStreams>(first, distance * stride, n);
      for (int i = 0; i < kStreams; ++i) keep(row + i * distance, best[i]);
    });
  }

  Best gathered_row(const char* data, int64_t n) {
    Layout slice;
    slice.wrap(n, slices_.along.stride);
    char* buffer = buffer_.get();
    Best best{Loops::kHighest, 0};
    for (int64_t start = 0; start < n; start += kBatch) {
      const int64_t count = std::min(kBatch, n - start);
      gather(data, slice, kItem, start, start + count, buffer);
      const Best next = count > Loops::kShortRow
                            ? Loops::long_row(buffer, count)
                            : Loops::short_row(buffer, count, buffer + kBatch * kItem);
      if (next.key < best.key) best = {next.key, start + next.index};
    }
    return best;
  }

  CANN_HOT_LOOP void columns(const char* data, int64_t width, int64_t n, int64_t slice) {
    // Long, narrow columns with no gaps fill vectors if several rows are read as one.
    const bool foldable = width < kWidth && slices_.along.stride == width * kItem;
    const int64_t fold = foldable && n * width >= 64 * kFolded ? kFolded / width : 1;
    const int64_t pitch = fold * slices_.along.stride;
    const auto fetch = [&](int64_t row, int64_t) {
      return typename Loops::Rows{data + row * pitch, pitch, slices_.limit};
    };
    Loops::columns(fold * width, n / fold, fetch, state_.get(), keys_.get() + slice,
                   indices_ + slice);
    if (fold == 1) return;
    for (int64_t column = 0; column < width; ++column) {
      std::pair<Key, int64_t> least{Loops::kHighest, n};
      for (int64_t i = 0; i < fold; ++i) {
        const Best best = (*this)[slice + i * width + column];
        least = std::min(least, {best.key, best.index * fold + i});
      }
      for (int64_t row = n - n % fold; row < n; ++row) {
        const char* element = data + (row * width + column) * kItem;
        least = std::min(least, {Loops::keys_at(element, slices_.limit)[0], row});
      }
      set(slice + column, {least.first, least.second});
    }
  }

  void gathered_columns(const char* data, int64_t first, int64_t count, int64_t n) {
    char* buffer = buffer_.get();
    const int64_t step = slices_.along.stride, pitch = room_ * kItem;
    const auto fetch = [&](int64_t row, int64_t rows) {
      for (int64_t i = 0; i < rows; ++i) {
        gather(data + (row + i) * step, slices_.starts, kItem, first, first + count,
               buffer + i * pitch);
      }
      return typename Loops::Rows{buffer, pitch, buffer + Loops::kRowsAtOnce * pitch};
    };
    Loops::columns(count, n, fetch, state_.get(), keys_.get(), indices_);
  }

  const Slices& slices_;
  const Strategy strategy_;
  const int64_t room_;
  Scratch<Key> keys_;
  Scratch<int64_t> own_indices_;
  int64_t* indices_;
  Scratch<ShortVec<Key>> state_;
  Scratch<char> buffer_;
};

void write_indices(const Layout& kept, int64_t first, int64_t count, const int64_t* indices,
                   char* out, DType dtype) {
  const int64_t out_stride = kept[0].out_stride;
  const auto write = [&](auto* result) {
    for_each_run(kept, first, count, [&](Run run, int64_t done) {
      auto* __restrict to = result + run.position;
      if (out_stride == 1) {
        for (int64_t i = 0; i < run.count; ++i) to[i] = indices[done + i];
      } else {
        for (int64_t i = 0; i < run.count; ++i) to[i * out_stride] = indices[done + i];
      }
    });
  };
  dtype == DType::kInt32 ? write(reinterpret_cast<int32_t*>(out))
                         : write(reinterpret_cast<int64_t*>(out));
}

template <class Order>
void reduce_slices(const Slices& slices, char* out, DType out_dtype, int threads) {
  using Key = typename Order::Key;
  const int64_t count = slices.kept.count(), n = slices.along.size;
  const Strategy strategy = choose_strategy(slices, sizeof(Key));
  const int parts = part_count(count * (n * sizeof(Key) + 8), threads);

  std::pair<Key, int64_t> overall{std::numeric_limits<Key>::max(), INT64_MAX};
  std::mutex overall_lock;
  const auto deliver = [&](const Batch<Order>& batch, int64_t first, int64_t size) {
    if (!slices.reduce_all) {
      return write_indices(slices.kept, first, size, batch.indices(), out, out_dtype);
    }
    decltype(overall) least{std::numeric_limits<Key>::max(), INT64_MAX};
    for_each_run(slices.kept, first, size, [&](Run run, int64_t done) {
      for (int64_t i = 0; i < run.count; ++i) {
        const int64_t start = run.position + i * slices.kept[0].out_stride;
        const auto best = batch[done + i];
        least = std::min(least, {best.key, start + best.index * slices.along.out_stride});
      }
    });
    const std::lock_guard<std::mutex> guard(overall_lock);
    overall = std::min(overall, least);
  };

  const bool by_rows = strategy == Strategy::kRows || strategy == Strategy::kGatheredRows;
  if (parts > 1 && count <= std::min({kBatch, n, by_rows ? 8 * parts : kBatch}) && parts <= n) {
    // Few slices: each thread takes a segment of all of them.
    std::vector<Batch<Order>> batches;
    batches.reserve(parts);
    for (int part = 0; part < parts; ++part) batches.emplace_back(slices, strategy);
    std::vector<int64_t> starts(parts);
    parallel_for(n, parts, threads, [&](int part, int64_t begin, int64_t end) {
      batches[part].reduce(0, count, starts[part] = begin, end);
    });
    for (int part = 1; part < parts; ++part) {
      for (int64_t slice = 0; slice < count; ++slice) {
        batches[0].merge(slice, batches[part][slice], starts[part]);
      }
    }
    deliver(batches[0], 0, count);
  } else {
    const bool in_place =
        !slices.reduce_all && out_dtype == DType::kInt64 && slices.kept.rank() == 1;
    parallel_for(count, parts, threads, [&](int, int64_t begin, int64_t end) {
      Batch<Order> batch(slices, strategy);
      for (int64_t first = begin; first < end; first += kBatch) {
        const int64_t size = std::min(kBatch, end - first);
        if (in_place && size == kBatch) {
          batch.reduce(first, size, 0, n, reinterpret_cast<int64_t*>(out) + first);
        } else {
          batch.reduce(first, size, 0, n);
          deliver(batch, first, size);
        }
      }
    });
  }
  if (slices.reduce_all) write_indices(Layout(), 0, 1, &overall.second, out, out_dtype);
}

}  // namespace

void argmin(const Input& x, int64_t dim, char* out, DType out_dtype, int threads) {
  if (x.numel() == 0) return;
  const Slices slices = find_slices(x, dim);
  if (dim >= 0) advise_huge_pages(out, slices.kept.count() * (out_dtype == DType::kInt32 ? 4 : 8));
  const auto reduce = [&](auto order) {
    reduce_slices<decltype(order)>(slices, out, out_dtype, threads);
  };
  switch (x.dtype) {
    case DType::kUInt8:
      return reduce(IntegerOrder<uint8_t>{});
    case DType::kInt8:
      return reduce(IntegerOrder<int8_t>{});
    case DType::kInt16:
      return reduce(IntegerOrder<int16_t>{});
    case DType::kInt32:
      return reduce(IntegerOrder<int32_t>{});
    case DType::kInt64:
      return reduce(IntegerOrder<int64_t>{});
    case DType::kHalf:
      return reduce(FloatOrder<int16_t, 0x7C00>{});
    case DType::kBFloat16:
      return reduce(FloatOrder<int16_t, 0x7F80>{});
    case DType::kFloat:
      return reduce(FloatOrder<int32_t, 0x7F800000, float>{});
    default:
      return reduce(FloatOrder<int64_t, 0x7FF0000000000000, double>{});
  }
}

}  // namespace cann_cpu
