// Runs batches through a stage.

#include "context.h"

#include <dlfcn.h>

#include <memory>
#include <string>

#include "errors.h"
#include "llama-context.h"
#include "llama-ext.h"
#include "llama-model.h"
#include "model.h"
#include "state.h"

using exo::guarded;

struct ContextOptions {
  int from, to;
  int cells, sequences;
  int kv_bits;
  int threads;
  bool embeds;
};

// The arrays have an entry for each token.
struct Batch {
  int size;
  const llama_token* tokens;
  const llama_seq_id* sequences;
  const llama_pos* positions;
  const bool* is_output;
  const float* inlet;
};

EXO_API exo::Context* exo_context_new(const exo::Model* model, const ContextOptions* options) {
  return guarded([&] {
    auto context = std::make_unique<exo::Context>(options->from, options->to);
    llama_context_params params = llama_context_default_params();
    params.n_ctx = options->cells;
    params.n_seq_max = options->sequences;
    const llama_hparams& sizes = model->llama->hparams;
    if (options->embeds) {
      // Only a cross-encoder's file names no pooling.
      const bool is_named = sizes.pooling_type > LLAMA_POOLING_TYPE_NONE;
      params.pooling_type = is_named ? sizes.pooling_type : LLAMA_POOLING_TYPE_RANK;
    }
    // A pass's mask grows with the square of its tokens, but most poolings need them all at once.
    const bool is_gradual = sizes.causal_attn && (params.pooling_type == LLAMA_POOLING_TYPE_LAST ||
                                                  params.pooling_type == LLAMA_POOLING_TYPE_RANK);
    params.n_batch = options->embeds && !is_gradual ? options->cells : exo::kMaxTokens;
    params.n_ubatch = params.n_batch;
    params.n_threads = params.n_threads_batch = options->threads;
    params.type_k = params.type_v = options->kv_bits == 8   ? GGML_TYPE_Q8_0
                                    : options->kv_bits == 4 ? GGML_TYPE_Q4_0
                                                            : GGML_TYPE_F16;
    params.embeddings = options->embeds;
    params.kv_unified = true;
    params.swa_full = false;
    params.no_perf = true;
    params.cb_eval_user_data = &context->stage;

    const exo::Shard no_layers{0, 0, true};
    exo::Allocating only(options->from == exo::kFinalNorm ? no_layers : model->shard);
    context->llama.reset(llama_init_from_model(model->llama.get(), params));
    if (!context->llama) throw exo::failure("llama.cpp cannot make a context");
    context->caches = only.allocated;
    context->can_gather_rows = context->llama->get_cparams().fused_kv_rows;
    context->batch = llama_batch_ext_init(context->llama.get());
    return context.release();
  });
}

EXO_API void exo_context_free(exo::Context* context) { delete context; }

EXO_API llama_context* exo_context_llama(exo::Context* context) { return context->llama.get(); }

EXO_API int exo_context_outlet_width(const exo::Context* context) { return context->stage.width(); }

// Of its caches and its working space.
EXO_API size_t exo_context_gpu_bytes(const exo::Context* context) {
  size_t bytes = 0;
  for (const auto& [type, use] : llama_get_memory_breakdown(context->llama.get())) {
    if (!ggml_backend_buft_is_host(type)) bytes += use.context + use.compute;
  }
  return bytes;
}

// Ends OpenMP's threads, if the build has any. They would spin for milliseconds after a pass.
EXO_API void exo_rest_threads() {
  constexpr int kSoftPause = 1;
  static void* const pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
  if (pause) reinterpret_cast<int (*)(int)>(pause)(kSoftPause);
}

// Attention gathers each sequence's own cells, unless there is only one. llama.cpp decides that
// once for a context, and rounds differently in the two cases.
EXO_API void exo_context_set_shared(exo::Context* context, bool is_shared) {
  auto& settings = const_cast<llama_cparams&>(context->llama->get_cparams());
  settings.fused_kv_rows = is_shared && context->can_gather_rows;
}

// Returns the stage's hidden states by token, or else the logits by output. They last until the
// next pass.
EXO_API const float* exo_context_run(exo::Context* context, const Batch* batch) {
  return guarded([&]() -> const float* {
    llama_context* llama = context->llama.get();
    llama_batch_ext_clear(context->batch);
    for (int i = 0; i < batch->size; ++i) {
      if (llama_batch_ext_add_token(context->batch, batch->sequences[i], batch->tokens[i]) < 0) {
        throw exo::failure("llama.cpp refuses a token");
      }
      llama_batch_ext_set_pos(context->batch, i, &batch->positions[i]);
      llama_batch_ext_set_output_logits(context->batch, i, batch->is_output[i]);
    }
    context->stage.inlet = batch->inlet;
    const auto kind =
        llama_get_memory(llama) ? LLAMA_PROCESS_TYPE_DECODE : LLAMA_PROCESS_TYPE_ENCODE;
    if (const int status = llama_process(llama, kind, context->batch)) {
      throw exo::failure("llama.cpp failed in a pass, with status " + std::to_string(status));
    }
    llama_synchronize(llama);
    exo::slide_windows(*context, batch->sequences, batch->size);
    return context->stage.width() ? context->stage.outlet() : llama_get_logits(llama);
  });
}
