// What the practice tree's libraries share. Its names are those of ggml's C interface that the lab and its runner use.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { F32 = 0, GGML_TYPE_F32 = 0, F16 = 1, Q4_0 = 2, Q8_0 = 8, I32 = 26, Q2_TOY = 70, TYPES };
enum { GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_MUL_MAT, GGML_OP_MUL_MAT_ID, GGML_OP_ADD, GGML_OP_ADD_ID, GGML_OP_MUL,
       GGML_OP_GLU, GGML_OP_RMS_NORM };
enum { GGML_GLU_OP_SWIGLU = 2, GGML_PREC_F16 = 20, GGML_TENSOR_FLAG_COMPUTE = 16, MOST_NODES = 1 << 14 };

struct ggml_tensor {
    int type, op;
    int64_t ne[4];  // its sizes, with the length of a row first
    struct ggml_tensor *src[4], *next;
    size_t nb[2];  // the bytes of a block, and of a row
    int32_t op_params[4], flags;
    struct buffer *buffer;
    char *data;
    uint64_t address;
};
struct context { struct ggml_tensor *tensors; struct ggml_cgraph *graph; };
struct ggml_cgraph { int n_nodes; struct ggml_tensor *nodes[MOST_NODES]; };
struct buffer { char *data; uint64_t address; void *handle, *memory; const struct backend *backend; };
struct backend {
    char name[256];
    bool (*allocate)(struct buffer *, size_t);
    void (*release)(struct buffer *);
    int (*compute)(struct ggml_cgraph *);
    void (*close)(void);
};
struct context_settings { size_t size; void *memory; bool without_data; };

size_t ggml_nbytes(const struct ggml_tensor *);
const char *ggml_type_name(int type);
struct context *ggml_init(struct context_settings);
struct ggml_tensor *ggml_new_tensor_3d(struct context *, int type, int64_t, int64_t, int64_t);
struct ggml_tensor *ggml_mul_mat(struct context *, struct ggml_tensor *a, struct ggml_tensor *b);
struct buffer *ggml_backend_alloc_ctx_tensors(struct context *, const struct backend *);
bool ggml_node_has_n_uses(const struct ggml_cgraph *, int index, int uses);
void ggml_backend_free(struct backend *);
__attribute__((visibility("default"))) struct backend *ggml_backend_vk_reg(void);

static inline bool ggml_is_contiguous(const struct ggml_tensor *t) { return t->op != GGML_OP_VIEW; }
static inline bool ggml_is_empty(const struct ggml_tensor *t) { return !ggml_nbytes(t); }
static inline bool ggml_op_is_empty(int op) { return op <= GGML_OP_VIEW; }
static inline int ggml_get_glu_op(const struct ggml_tensor *t) { return t->op_params[0]; }
static inline bool ggml_are_same_shape(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    return a->ne[0] == b->ne[0] && a->ne[1] == b->ne[1] && a->ne[2] == b->ne[2];
}

#ifdef __cplusplus
}
#endif
