#include "bridge/host_call.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "mlx/backend/common/utils.h"
#include "mlx/backend/cpu/encoder.h"
#include "mlx/primitives.h"

namespace exo {
namespace {

namespace mx = mlx::core;
namespace nb = nanobind;

std::atomic<int> queued_calls{0};

// MLX destroys a primitive on any thread, perhaps under a lock of its own, where waiting for the
// GIL could deadlock. So references are left here for a thread that has the GIL anyway.
class Discarded {
 public:
  void add(PyObject* object) {
    std::lock_guard lock(mutex_);
    if (closed_) return;
    objects_.push_back(object);
    if (objects_.size() > 1) return;
    // If Python's queue is full, the next host call releases them.
    Py_AddPendingCall([](void* self) { return static_cast<Discarded*>(self)->release(), 0; }, this);
  }

  // Needs the GIL.
  void release() {
    std::vector<PyObject*> objects;
    {
      std::lock_guard lock(mutex_);
      objects.swap(objects_);
    }
    for (PyObject* object : objects) Py_DECREF(object);
  }

  void close() {
    std::lock_guard lock(mutex_);
    closed_ = true;
  }

 private:
  std::mutex mutex_;
  std::vector<PyObject*> objects_;
  bool closed_ = false;
};

Discarded& discarded = *new Discarded;  // Never destroyed: MLX's threads outlive our statics.

// Holds the GIL, with a thread state that lasts: making one costs more than a short call does.
class StreamGil {
 public:
  StreamGil() {
    if (state_) {
      PyEval_RestoreThread(state_);
    } else {
      PyGILState_Ensure();
    }
  }

  ~StreamGil() { state_ = PyEval_SaveThread(); }

 private:
  static inline thread_local PyThreadState* state_ = nullptr;
};

struct Bytes {
  char* data;
  size_t size;

  nb::object view(int access) const {
    static char nothing;
    return nb::steal(PyMemoryView_FromMemory(data ? data : &nothing, size, access));
  }
};

Bytes bytes_of(const mx::array& array) {
  return {array.size() > 0 ? const_cast<char*>(array.data<char>()) : nullptr, array.nbytes()};
}

// An array that MLX keeps alive until the call has run.
class Source {
 public:
  explicit Source(const mx::array& x)
      : bytes_(bytes_of(x)),
        item_bytes_(x.itemsize()),
        shape_(x.shape()),
        strides_(x.strides()),
        scattered_(!x.flags().row_contiguous) {}

  Bytes contiguous() {
    if (!scattered_) return bytes_;
    copy_.resize(bytes_.size);
    for (size_t i = 0; i < bytes_.size / item_bytes_; i++) {
      const char* item = bytes_.data + mx::elem_to_loc(i, shape_, strides_) * item_bytes_;
      std::memcpy(&copy_[i * item_bytes_], item, item_bytes_);
    }
    return {copy_.data(), copy_.size()};
  }

 private:
  Bytes bytes_;
  int64_t item_bytes_;
  mx::Shape shape_;
  mx::Strides strides_;
  bool scattered_;
  std::vector<char> copy_;
};

void call(nb::handle function, Bytes source, Bytes result) {
  StreamGil gil;
  try {
    const nb::object from = source.view(PyBUF_READ), to = result.view(PyBUF_WRITE);
    function(from, to);
    // MLX reuses the memory, so a view that the function has kept must stop working.
    from.attr("release")();
    to.attr("release")();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(function);
  }
}

// In order, so that every caller with the same parts gets the same bits.
void call_and_sum(nb::handle function, Bytes source, Bytes result, int count) {
  const size_t size = result.size / sizeof(float);
  const auto parts = std::make_unique_for_overwrite<float[]>(count * size);
  call(function, source, {reinterpret_cast<char*>(parts.get()), count * result.size});
  float* sum = reinterpret_cast<float*>(result.data);
  std::copy_n(parts.get(), size, sum);
  for (int part = 1; part < count; part++) {
    std::transform(sum, sum + size, parts.get() + part * size, sum, std::plus<>());
  }
}

class HostCall : public mx::UnaryPrimitive {
 public:
  HostCall(mx::Stream stream, nb::callable function, int summed_parts)
      : UnaryPrimitive(stream),
        summed_parts_(summed_parts),
        function_(function.release().ptr(), [](PyObject* object) { discarded.add(object); }) {}

  const char* name() const override { return "ExoHostCall"; }

  void eval_cpu(const std::vector<mx::array>& inputs, mx::array& output) override {
    output.set_data(mx::allocator::malloc(output.nbytes()));
    queued_calls++;
    mx::cpu::get_command_encoder(stream()).dispatch([function = function_, parts = summed_parts_,
                                                     source = Source(inputs[0]),
                                                     result = bytes_of(output)]() mutable {
      if (parts) {
        call_and_sum(function.get(), source.contiguous(), result, parts);
      } else {
        call(function.get(), source.contiguous(), result);
      }
      if (--queued_calls == 0) queued_calls.notify_all();
    });
  }

  void eval_gpu(const std::vector<mx::array>&, mx::array&) override {
    throw std::logic_error("exo_kernels: a host call was put on a GPU stream");
  }

 private:
  int summed_parts_;
  std::shared_ptr<PyObject> function_;
};

}  // namespace

mx::array host_call(const mx::array& x, const std::vector<int>& shape, nb::callable function,
                    const std::optional<mx::array>& after, bool summed) {
  for (int size : shape) {
    if (size < 0) throw std::invalid_argument("host_call: the shape has a negative size");
  }
  if (summed && (x.dtype() != mx::float32 || shape.empty() || shape[0] == 0)) {
    throw std::invalid_argument("host_call: only one or more parts of float32 can be summed");
  }
  discarded.release();
  std::vector<mx::array> inputs{x};
  if (after) inputs.push_back(*after);
  const mx::Stream stream = mx::default_stream(mx::Device::cpu);
  return mx::array(mx::Shape(shape.begin() + summed, shape.end()), x.dtype(),
                   std::make_shared<HostCall>(stream, std::move(function), summed ? shape[0] : 0),
                   std::move(inputs));
}

void finish_host_calls() {
  {
    nb::gil_scoped_release others_may_run;
    while (int left = queued_calls) queued_calls.wait(left);
  }
  discarded.close();
  discarded.release();
}

}  // namespace exo
