// What the practice tree's libraries share. The functions are those of ggml's C interface that the lab calls.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { F32 = 0, F16 = 1, Q4_0 = 2, Q8_0 = 8, I32 = 26, Q2_TOY = 70, TYPES };
enum { LEAF, VIEW, MATMUL, ADD };
enum { MOST_NODES = 1 << 14 };

struct tensor {
    int type, operation;
    int64_t sizes[3];
    struct tensor *sources[3], *next;
    char *data;
    uint64_t address;
};
struct context { struct tensor *tensors; struct graph *graph; };
struct graph { int count; struct tensor *nodes[MOST_NODES]; };
struct buffer { char *data; uint64_t address; void *handle, *memory; const struct backend *backend; };
struct backend {
    char name[256];
    bool (*allocate)(struct buffer *, size_t);
    void (*release)(struct buffer *);
    int (*compute)(struct graph *);
};
struct context_settings { size_t size; void *memory; bool without_data; };

size_t row_bytes(const struct tensor *);
struct context *ggml_init(struct context_settings);
struct tensor *ggml_new_tensor_3d(struct context *, int type, int64_t, int64_t, int64_t);
struct tensor *ggml_mul_mat(struct context *, struct tensor *a, struct tensor *b);
struct buffer *ggml_backend_alloc_ctx_tensors(struct context *, const struct backend *);
__attribute__((visibility("default"))) struct backend *ggml_backend_vk_reg(void);
