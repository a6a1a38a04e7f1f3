// The Python module. ops.py gives its operations MLX's signatures.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bridge/graph.h"
#include "bridge/host_call.h"
#include "bridge/operations.h"
#include "bridge/products.h"
#include "pool.h"

namespace nb = nanobind;
using namespace nb::literals;

NB_MODULE(exo_native, m) {
  using namespace exo::operations;

  // Otherwise every call would be rejected for its argument types.
  if (!nb::type<exo::mx::array>().is_valid()) {
    throw nb::import_error("this nanobind or C++ library is not the one that MLX was built with");
  }

  m.def("set_threads", &exo::set_threads, "threads"_a);
  m.def("linear", &linear, "x"_a, "weight"_a);
  m.def("matmul", &matmul, "a"_a, "b"_a);
  m.def("gather_mm", &gather_mm, "a"_a, "b"_a, "lhs_indices"_a.none(), "rhs_indices"_a.none());
  m.def("quantized_matmul", &quantized_matmul, "x"_a, "w"_a, "scales"_a, "biases"_a.none(),
        "transpose"_a, "group_size"_a.none(), "bits"_a.none(), "mode"_a);
  m.def("gather_qmm", &gather_qmm, "x"_a, "w"_a, "scales"_a, "biases"_a.none(),
        "lhs_indices"_a.none(), "rhs_indices"_a.none(), "transpose"_a, "group_size"_a.none(),
        "bits"_a.none(), "mode"_a, "global_scale"_a.none());
  m.def("attention", &attention, "q"_a, "k"_a, "v"_a, "scale"_a, "mask"_a.none(), "sinks"_a.none());
  m.def("rms_norm", &rms_norm, "x"_a, "weight"_a.none(), "eps"_a);
  m.def("rope", &rope, "a"_a, "dims"_a, "traditional"_a, "base"_a.none(), "scale"_a, "offset"_a,
        "freqs"_a.none());
  m.def("swiglu", &swiglu, "gate"_a, "x"_a);
  m.def("concatenate", &concatenate, "arrays"_a, "axis"_a);
  m.def("aligned", &aligned, "weight"_a);
  m.def("to_float16", &to_float16, "x"_a);
  m.def("sample", &sample, "scores"_a, "rows"_a);
  m.def("mask_scores", &mask_scores, "scores"_a, "allowed"_a);
  m.def("cpu_primitives", &exo::cpu_primitives, "outputs"_a);
  m.def("host_call", &exo::host_call, "x"_a, "shape"_a, "function"_a, "after"_a = nb::none(),
        "summed"_a = false);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&exo::finish_host_calls));
}
