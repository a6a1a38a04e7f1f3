#include "bridge/primitive.h"

#include <stdexcept>

#include "mlx/backend/cpu/encoder.h"
#include "mlx/primitives.h"
#include "pool.h"

namespace exo {
namespace {

Type type_of(mx::Dtype dtype) {
  if (dtype == mx::float32) return Type::kFloat32;
  if (dtype == mx::bfloat16) return Type::kBFloat16;
  if (dtype == mx::float16) return Type::kFloat16;
  if (dtype == mx::uint32) return Type::kUint32;
  if (dtype == mx::int32) return Type::kInt32;
  if (dtype == mx::uint8) return Type::kUint8;
  if (dtype == mx::bool_) return Type::kBool;
  throw std::logic_error("exo_kernels: an operation passed on a type that no kernel reads");
}

// Holds no reference to the buffer. MLX keeps it alive until the kernel has run, and updates a
// KV cache in place only if nobody else holds it.
Tensor borrow(const mx::array& array) {
  return {const_cast<std::byte*>(array.data<std::byte>()), type_of(array.dtype()),
          int(array.itemsize()), std::vector<int>(array.shape().begin(), array.shape().end()),
          std::vector<int64_t>(array.strides().begin(), array.strides().end())};
}

template <typename T>
void gather_rows(const Tensor& tensor, std::byte* copy) {
  const int64_t width = tensor.width(), stride = tensor.strides.back();
  parallel_for(tensor.rows(), 16 * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      const T* from = tensor.row<T>(row);
      T* to = reinterpret_cast<T*>(copy) + row * width;
      for (int64_t i = 0; i < width; i++) to[i] = from[i * stride];
    }
  });
}

// Copies a tensor whose rows are scattered, as after a transposition, and points it at the copy.
std::vector<std::byte> make_contiguous(Tensor& tensor) {
  std::vector<std::byte> copy(tensor.rows() * tensor.width() * tensor.item_bytes);
  if (tensor.item_bytes == 1) gather_rows<uint8_t>(tensor, copy.data());
  if (tensor.item_bytes == 2) gather_rows<uint16_t>(tensor, copy.data());
  if (tensor.item_bytes == 4) gather_rows<uint32_t>(tensor, copy.data());
  tensor.data = copy.data();
  int64_t stride = 1;
  for (int axis = tensor.shape.size() - 1; axis >= 0; axis--) {
    tensor.strides[axis] = stride;
    stride *= tensor.shape[axis];
  }
  return copy;
}

class KernelPrimitive : public mx::UnaryPrimitive {
 public:
  KernelPrimitive(mx::Stream stream, Kernel kernel)
      : UnaryPrimitive(stream), kernel_(std::move(kernel)) {}

  const char* name() const override { return kernel_.name; }

  std::vector<mx::Shape> output_shapes(const Arrays& inputs) override {
    return {kernel_.output_shape(inputs)};
  }

  void eval_cpu(const Arrays& inputs, mx::array& output) override {
    output.set_data(mx::allocator::malloc(output.nbytes()));
    Tensors tensors;
    tensors.reserve(inputs.size());
    for (const mx::array& input : inputs) tensors.push_back(borrow(input));

    mx::cpu::get_command_encoder(stream()).dispatch(
        [run = kernel_.run, in = std::move(tensors), out = borrow(output)]() mutable {
          std::vector<std::vector<std::byte>> copies;
          for (Tensor& tensor : in) {
            if (tensor.width() > 1 && tensor.strides.back() != 1) {
              copies.push_back(make_contiguous(tensor));
            }
          }
          run(in, out);
        });
  }

  void eval_gpu(const Arrays&, mx::array&) override {
    throw std::logic_error("exo_kernels: a CPU kernel was put on a GPU stream");
  }

 private:
  Kernel kernel_;
};

}  // namespace

mx::array defer(Kernel kernel, Arrays inputs) {
  mx::Shape shape = kernel.output_shape(inputs);
  mx::Dtype type = kernel.output_type;
  mx::Stream stream = mx::default_stream(mx::Device::cpu);
  auto primitive = std::make_shared<KernelPrimitive>(stream, std::move(kernel));
  return mx::array(std::move(shape), type, std::move(primitive), std::move(inputs));
}

}  // namespace exo
