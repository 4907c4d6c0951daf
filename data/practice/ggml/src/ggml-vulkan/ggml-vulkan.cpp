// Every matmul passes one of two doors, where `with_kernels` can put the lab's runner. They have the names that it
// looks for in llama.cpp, and as little behind them as it needs.
#include <memory>
#include <new>
#include <vector>

#include "backend.h"

#define GGML_LOG_INFO(...)

struct Device {
    VkPhysicalDevice physical_device;
    VkDevice device;
    bool coopmat_support, coopmat2 = false, buffer_device_address = true;
};
struct Memory { VkBuffer buffer; uint64_t bda_addr; };
struct Commands { VkCommandBuffer buf; };
struct Submission { Commands *buffer; };
struct Recording { Submission *s; };

using vk_device = Device *;
using vk_buffer = std::shared_ptr<Memory>;
using vk_context = Recording *;
struct vk_subbuffer { vk_buffer buffer; size_t offset, size; };

struct ggml_backend_vk_context {
    vk_device device;
    int num_additional_fused_ops;
    bool prealloc_split_k_need_sync;
    std::vector<const ggml_tensor *> unsynced_nodes_read, unsynced_nodes_written;
};

static struct { VkInstance instance; } vk_instance;
static Device the_device;
static Commands the_commands;
static ggml_backend_vk_context the_backend = {&the_device};

vk_subbuffer ggml_vk_tensor_subbuffer(const ggml_backend_vk_context *, const ggml_tensor *tensor, bool) {
    return {std::make_shared<Memory>(Memory{VK_NULL_HANDLE, tensor->address}), 0, ggml_nbytes(tensor)};
}

vk_buffer ggml_vk_create_buffer_device(vk_device &, size_t size) {
    buffer made{};
    if (!allocate(&made, size)) throw std::bad_alloc();
    return {new Memory{VkBuffer(made.handle), made.address}, [made](Memory *memory) mutable { release(&made), delete memory; }};
}

void ggml_vk_sync_buffers(ggml_backend_vk_context *backend, vk_context &) {
    backend->prealloc_split_k_need_sync = false;
    wait_for_writes();
}

void ggml_vk_mul_mat(ggml_backend_vk_context *backend, vk_context &recording, const ggml_cgraph *graph, int index) {
    record(graph->nodes[index], backend->num_additional_fused_ops ? graph->nodes[index + 1] : nullptr);
}

void ggml_vk_mul_mat_id(ggml_backend_vk_context *backend, vk_context &recording, const ggml_cgraph *graph, int index) {
    record(graph->nodes[index], nullptr);
}

void ggml_vk_cleanup(ggml_backend_vk_context *backend) {
    backend->unsynced_nodes_read = backend->unsynced_nodes_written = {};
}

void open_doors(opened with) {
    vk_instance.instance = with.instance, the_commands.buf = with.commands;
    the_device = {with.card, with.device, with.has_matrices};
}

int pass_a_door(const ggml_cgraph *graph, int index, bool fused) {
    static Submission submission = {&the_commands};
    static Recording recorded = {&submission};
    const ggml_tensor *node = graph->nodes[index];
    vk_context recording = &recorded;
    the_backend.num_additional_fused_ops = fused;
    the_backend.unsynced_nodes_written = {graph->nodes[index + fused]};
    the_backend.unsynced_nodes_read.assign(node->src, node->src + (node->src[2] ? 3 : 2));
    (node->src[2] ? ggml_vk_mul_mat_id : ggml_vk_mul_mat)(&the_backend, recording, graph, index);
    ggml_vk_sync_buffers(&the_backend, recording);
    return the_backend.num_additional_fused_ops;
}

void close_doors(void) { ggml_vk_cleanup(&the_backend); }
