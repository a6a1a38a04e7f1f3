// Moves quantized matrices between MLX's layout and the one in packing.h.

#include "kernels/packing.h"

namespace exo::kernels {
namespace {

using simd::Ints;
using simd::kLanes;

// A run of bits that stays together in both layouts. MLX's block is one little-endian stream.
struct Move {
  int from_word, from_shift;
  int to_word, to_shift;
  int width;
};

std::vector<Move> moves_for(int bits, bool packing) {
  std::vector<Move> moves;
  for (int code = 0; code < kBlockCodes; code++) {
    for (int width : {8, 4, 2, 1}) {
      if (!(bits & width)) continue;
      const Field field = field_of(code, bits, width);
      for (int done = 0; done < width; done += moves.back().width) {
        const int bit = code * bits + field.low_bit + done, shift = field.shift + done;
        const int run = std::min(width - done, 32 - bit % 32);
        moves.push_back(packing ? Move{bit / 32, bit % 32, field.word, shift, run}
                                : Move{field.word, shift, bit / 32, bit % 32, run});
      }
    }
  }
  return moves;
}

using Block = uint32_t[8][kPanelColumns];

void rearrange(const std::vector<Move>& moves, int bits, const Block& from, Block& to) {
  std::fill_n(to[0], bits * kPanelColumns, 0);
  for (const Move move : moves) {
    for (int column = 0; column < kPanelColumns; column += kLanes) {
      const Ints run = simd::load_words(from[move.from_word] + column) >> move.from_shift;
      uint32_t* word = to[move.to_word] + column;
      simd::store_words(word, simd::load_words(word) | (run & ((1 << move.width) - 1))
                                                           << move.to_shift);
    }
  }
}

// One panel of a stack, beside the rows of MLX's arrays that it holds.
class Panel {
 public:
  Panel(const Tensor& packed, const Quantization& scheme, int64_t index)
      : scheme_(scheme), data_(packed.row<std::byte>(index)) {
    const int column = index % packed.height() * kPanelColumns;
    first_row_ = index / packed.height() * scheme.columns + column;
    columns_ = std::min(kPanelColumns, scheme.columns - column);
  }

  // Calls `function` with each block, and with that block's words in each row of `codes`.
  void for_each_block(const Tensor& codes, auto function) const {
    auto rows = rows_of<uint32_t>(codes);
    for (int group = 0; group < groups(); group++) {
      std::byte* block = data_ + int64_t{group} * group_bytes(scheme_);
      for (int i = 0; i < scheme_.group_size; i += kBlockCodes) {
        function(*reinterpret_cast<Block*>(block), rows);
        block += scheme_.bits * kWordBytes;
        for (uint32_t*& row : rows) row += scheme_.bits;
      }
    }
  }

  // Calls `function` with each of the scales (part 1) or biases (2), here and in `factors`.
  void for_each_factor(const Tensor& factors, int part, auto function) const {
    auto visit = [&]<typename T>(T) {
      const auto rows = rows_of<T>(factors);
      for (int group = 0; group < groups(); group++) {
        std::byte* start = data_ + int64_t{group} * group_bytes(scheme_) + code_bytes(scheme_);
        T* packed = reinterpret_cast<T*>(start) + (part - 1) * kPanelColumns;
        for (int i = 0; i < kPanelColumns; i++) function(packed[i], rows[i][group]);
      }
    };
    scheme_.mxfp4() ? visit(uint8_t{}) : with_float_type(scheme_.factor_type, visit);
  }

 private:
  int groups() const { return scheme_.depth / scheme_.group_size; }

  // A narrow panel repeats its last column.
  template <typename T>
  std::array<T*, kPanelColumns> rows_of(const Tensor& part) const {
    std::array<T*, kPanelColumns> rows;
    for (int i = 0; i < kPanelColumns; i++) {
      rows[i] = part.row<T>(first_row_ + std::min(i, columns_ - 1));
    }
    return rows;
  }

  const Quantization& scheme_;
  std::byte* data_;
  int64_t first_row_;
  int columns_;
};

// Widens a panel's columns [first, first + count), which lie in one vector, to rows of `out`.
template <typename Format>
void dequantize_columns(const std::byte* panel, const Quantization& scheme, int first, int count,
                        float* out) {
  const int vector = first / kLanes, lane = first % kLanes;
  for (int k = 0; k < scheme.depth; panel += group_bytes(scheme)) {
    const Factors factors = Factors::load(panel + code_bytes(scheme), scheme.factor_type)[vector];
    const std::byte* block = panel;
    for (int end = k + scheme.group_size; k < end; k += kBlockCodes) {
      float weights[kBlockCodes][kLanes];
      for (int quad = 0; quad < kBlockCodes / 4; quad++) {
        const Ints codes = Format::codes(block, quad, vector);
        for (int i = 0; i < 4; i++) {
          const simd::Floats code = simd::to_floats((codes >> (8 * i)) & 0xff);
          simd::store(weights[4 * quad + i], code * factors.scale + factors.bias);
        }
      }
      for (int row = 0; row < count; row++) {
        float* to = out + int64_t{row} * scheme.depth + k;
        for (int i = 0; i < kBlockCodes; i++) to[i] = weights[i][lane + row];
      }
      block += Format::kBits * kWordBytes;
    }
  }
}

}  // namespace

int panel_columns() { return kPanelColumns; }

int panel_words(const Quantization& scheme) {
  return scheme.depth / scheme.group_size * (group_bytes(scheme) / 4);
}

Work pack(std::span<const Tensor> parts, const Quantization& scheme, const Tensor& out) {
  return each_row(out, 64, [=, &out, moves = moves_for(scheme.bits, true)](int64_t index) {
    const Panel panel(out, scheme, index);
    panel.for_each_block(parts[0], [&](Block& packed, const auto& rows) {
      Block words;
      for (int i = 0; i < kPanelColumns; i++) {
        for (int word = 0; word < scheme.bits; word++) words[word][i] = rows[i][word];
      }
      rearrange(moves, scheme.bits, words, packed);
    });
    for (int part = 1; part < std::ssize(parts); part++) {
      panel.for_each_factor(parts[part], part, [](auto& packed, auto own) { packed = own; });
    }
  });
}

Work unpack(const Tensor& packed, const Quantization& scheme, int part, const Tensor& out) {
  return each_row(packed, 64, [=, &packed, &out, moves = moves_for(scheme.bits, false)](int64_t i) {
    const Panel panel(packed, scheme, i);
    if (part > 0) return panel.for_each_factor(out, part, [](auto from, auto& to) { to = from; });
    panel.for_each_block(out, [&](const Block& block, const auto& rows) {
      Block words;
      rearrange(moves, scheme.bits, block, words);
      for (int column = 0; column < kPanelColumns; column++) {
        for (int word = 0; word < scheme.bits; word++) rows[column][word] = words[word][column];
      }
    });
  });
}

Work dequantize(const Tensor& packed, const Quantization& scheme, const Tensor* ids,
                const Tensor& out) {
  auto run = [=, &packed, &out](int64_t begin, int64_t end) {
    for (int64_t row = begin, count = 1; row < end; row += count) {
      int column = row % scheme.columns;
      if (ids) {
        const int id = *ids->row<int32_t>(row);
        column = std::clamp(id < 0 ? id + scheme.columns : id, 0, scheme.columns - 1);
      } else {
        count = std::min<int64_t>({end - row, kLanes - column % kLanes, scheme.columns - column});
      }
      const int64_t first_panel = ids ? 0 : row / scheme.columns * packed.height();
      const std::byte* panel = packed.row<std::byte>(first_panel + column / kPanelColumns);
      with_format(scheme, [&]<typename Format>(Format) {
        dequantize_columns<Format>(panel, scheme, column % kPanelColumns, count,
                                   out.row<float>(row));
      });
    }
  };
  return {out.rows(), int64_t{32} * scheme.depth, run};
}

}  // namespace exo::kernels
