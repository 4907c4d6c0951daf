// Types, tensors and graphs. One struct serves as a backend's registry, its device and the backend itself.
#include "ggml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct toy_block { float scale; uint32_t levels[2]; };

static void decode_toy(const void *blocks, float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const struct toy_block *block = (const struct toy_block *) blocks + i / 32;
        values[i] = block->scale * ((block->levels[i % 32 / 16] >> 2 * (i % 16) & 3) - 1.5f);
    }
}

size_t ggml_quantize_chunk(int type, const float *values, void *out, int64_t first, int64_t rows, int64_t k, void *_) {
    struct toy_block *blocks = memset(out, 0, rows * k / 32 * sizeof *blocks);
    for (int64_t i = 0; i < rows * k; i++) blocks[i / 32].scale += (values[i] < 0 ? -values[i] : values[i]) / 32;
    for (int64_t i = 0; i < rows * k; i++) {
        float scale = blocks[i / 32].scale;
        uint32_t level = (values[i] > -scale) + (values[i] > 0) + (values[i] > scale);
        blocks[i / 32].levels[i % 32 / 16] |= level << 2 * (i % 16);
    }
    return rows * k / 32 * sizeof *blocks;
}

static const struct traits {
    const char *name;
    int64_t block, interleaved;
    size_t bytes;
    bool quantised;
    void (*decode)(const void *, float *, int64_t);
} traits[TYPES] = {
    [F32] = {"f32", 1, 0, 4},
    [F16] = {"f16", 1, 0, 2},
    [I32] = {"i32", 1, 0, 4},
    [Q4_0] = {"q4_0", 32, 0, 18, true},
    [Q8_0] = {"q8_0", 32, 0, 34, true},
    [Q2_TOY] = {"q2_toy", 32, 0, sizeof(struct toy_block), true, decode_toy},
};

const struct traits *ggml_get_type_traits(int type) { return &traits[type]; }
const char *ggml_type_name(int type) { return traits[type].name; }
const char *ggml_version(void) { return "practice"; }
size_t ggml_nbytes(const struct ggml_tensor *t) { return t->nb[1] * t->ne[1] * t->ne[2]; }
static size_t room_for(const struct ggml_tensor *t) { return (ggml_nbytes(t) + 255) / 256 * 256; }

// The lab asks whether a type exists by a GGUF file that holds one tensor of it.
void *gguf_init_from_file(const char *name) {
    enum { PLACE_OF_THE_TYPE = 45 };
    uint32_t type = TYPES;
    FILE *file = fopen(name, "rb");
    bool read = !fseek(file, PLACE_OF_THE_TYPE, SEEK_SET) && fread(&type, 4, 1, file);
    fclose(file);
    return read && type < TYPES && traits[type].name ? malloc(1) : NULL;
}
void gguf_free(void *header) { free(header); }

struct context *ggml_init(struct context_settings settings) { return calloc(1, sizeof(struct context)); }

void ggml_free(struct context *context) {
    for (struct ggml_tensor *next, *one = context->tensors; one; one = next) next = one->next, free(one);
    free(context->graph);
    free(context);
}

static struct ggml_tensor *added(struct context *context, struct ggml_tensor made) {
    made.next = context->tensors, made.ne[3] = 1, made.flags = GGML_TENSOR_FLAG_COMPUTE;
    made.nb[0] = traits[made.type].bytes, made.nb[1] = made.ne[0] / traits[made.type].block * made.nb[0];
    return context->tensors = memcpy(malloc(sizeof made), &made, sizeof made);
}

struct ggml_tensor *ggml_new_tensor_3d(struct context *context, int type, int64_t k, int64_t rows, int64_t matrices) {
    return added(context, (struct ggml_tensor) {type, GGML_OP_NONE, {k, rows, matrices}});
}
struct ggml_tensor *ggml_view_3d(struct context *context, struct ggml_tensor *whole) {
    return added(context, (struct ggml_tensor) {whole->type, GGML_OP_VIEW, {32, 1, 1}});
}
struct ggml_tensor *ggml_mul_mat(struct context *context, struct ggml_tensor *a, struct ggml_tensor *b) {
    return added(context, (struct ggml_tensor) {F32, GGML_OP_MUL_MAT, {a->ne[1], b->ne[1], b->ne[2]}, {a, b}});
}
struct ggml_tensor *ggml_mul_mat_id(struct context *context, struct ggml_tensor *a, struct ggml_tensor *b, struct ggml_tensor *ids) {
    return added(context, (struct ggml_tensor) {F32, GGML_OP_MUL_MAT_ID, {a->ne[1], ids->ne[0], ids->ne[1]}, {a, b, ids}});
}
struct ggml_tensor *ggml_add(struct context *context, struct ggml_tensor *d, struct ggml_tensor *addend) {
    return added(context, (struct ggml_tensor) {F32, GGML_OP_ADD, {d->ne[0], d->ne[1], d->ne[2]}, {d, addend}});
}
struct ggml_tensor *ggml_swiglu_split(struct context *context, struct ggml_tensor *gate, struct ggml_tensor *up) {
    return added(context, (struct ggml_tensor) {F32, GGML_OP_GLU, {up->ne[0], up->ne[1], up->ne[2]}, {gate, up},
                                                .op_params = {GGML_GLU_OP_SWIGLU}});
}
struct ggml_tensor *ggml_mul(struct context *context, struct ggml_tensor *x, struct ggml_tensor *row) {
    return added(context, (struct ggml_tensor) {F32, GGML_OP_MUL, {x->ne[0], x->ne[1], x->ne[2]}, {x, row}});
}
struct ggml_tensor *ggml_rms_norm(struct context *context, struct ggml_tensor *x, float epsilon) {
    struct ggml_tensor *norm = added(context, (struct ggml_tensor) {F32, GGML_OP_RMS_NORM, {x->ne[0], x->ne[1], x->ne[2]}, {x}});
    memcpy(norm->op_params, &epsilon, sizeof epsilon);
    return norm;
}
bool ggml_prec_set_acc(struct ggml_tensor *product, int precision) { return true; }  // its sums are always f32
void *ggml_get_data(struct ggml_tensor *tensor) { return tensor->data; }

struct ggml_cgraph *ggml_new_graph_custom(struct context *context) { return context->graph = calloc(1, sizeof(struct ggml_cgraph)); }
void ggml_graph_clear(struct ggml_cgraph *graph) { graph->n_nodes = 0; }
void ggml_graph_add_node(struct ggml_cgraph *graph, struct ggml_tensor *node) { graph->nodes[graph->n_nodes++] = node; }
void ggml_build_forward_expand(struct ggml_cgraph *graph, struct ggml_tensor *node) {
    for (int index = 0; index < graph->n_nodes; index++) if (graph->nodes[index] == node) return;
    if (node->op == GGML_OP_ADD) ggml_build_forward_expand(graph, node->src[0]);
    ggml_graph_add_node(graph, node);
}
bool ggml_node_has_n_uses(const struct ggml_cgraph *graph, int index, int uses) {
    for (int later = index + 1; later < graph->n_nodes; later++) {
        for (int place = 0; place < 4; place++) uses -= graph->nodes[later]->src[place] == graph->nodes[index];
    }
    return uses == 0;
}

int ggml_backend_tensor_alloc(struct buffer *buffer, struct ggml_tensor *tensor, char *data) {
    tensor->buffer = buffer, tensor->data = data;
    tensor->address = buffer->address + (data - buffer->data);
    return 0;
}

struct buffer *ggml_backend_alloc_ctx_tensors(struct context *context, const struct backend *backend) {
    size_t size = 0;
    for (struct ggml_tensor *one = context->tensors; one; one = one->next) size += room_for(one);
    struct buffer *buffer = calloc(1, sizeof *buffer);
    buffer->backend = backend;
    // lavapipe makes a loop's loads once more than the loop runs, which at the very end would leave the buffer.
    if (!backend->allocate(buffer, size + 256)) return NULL;
    for (struct ggml_tensor *one = context->tensors; one; one = one->next) {
        ggml_backend_tensor_alloc(buffer, one, buffer->data + (size -= room_for(one)));
    }
    return buffer;
}

void ggml_backend_buffer_free(struct buffer *buffer) { buffer->backend->release(buffer), free(buffer); }
void ggml_backend_tensor_set(struct ggml_tensor *t, void *from, size_t at, size_t size) { memcpy(t->data + at, from, size); }
void ggml_backend_tensor_get(struct ggml_tensor *t, void *into, size_t at, size_t size) { memcpy(into, t->data + at, size); }

bool ggml_backend_supports_op(struct backend *backend, struct ggml_tensor *node) {
    struct ggml_tensor *a = node->src[0];
    bool has_heads = !node->src[2] && node->ne[2] > 1;
    return node->op == GGML_OP_ADD || (a->op == GGML_OP_NONE && a->type != F32 && !has_heads);
}

int ggml_backend_graph_compute(struct backend *backend, struct ggml_cgraph *graph) { return backend->compute(graph); }
void ggml_backend_free(struct backend *backend) { backend->close(); }
size_t ggml_backend_reg_dev_count(struct backend *backend) { return 1; }
void *ggml_backend_reg_dev_get(struct backend *backend) { return backend; }
void *ggml_backend_dev_init(struct backend *backend) { return backend; }
void *ggml_backend_reg_get_proc_address(void) { return NULL; }
const char *ggml_backend_dev_description(struct backend *backend) { return backend->name; }
