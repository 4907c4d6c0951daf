// Makes ggml's Vulkan backend offer each matmul to the runner first. ggml-vulkan.cpp includes this just before
// ggml_vk_mul_mat, and calls lab_ggml::takes and lab_ggml::forget.
#pragma once
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "../lab_runner.h"

extern const lab_file lab_embedded_files[];
extern const size_t lab_embedded_count;

namespace lab_ggml {

constexpr size_t MOST_TOGETHER = 4, MOST_NAMED = 20;
constexpr uint32_t SCRATCH_AT_ONCE = 2, MOST_FUSED_TOKENS = 8;
enum Parameter { HINT = 1, PRECISION_OF_B = 3 };  // places in a matmul's op_params

inline bool is_set(const char *variable) {
    const char *value = std::getenv(variable);
    return value && *value && std::string(value) != "0";
}

// It is never closed, since a backend may be freed as the program ends.
inline const lab_bundle *bundle(std::string &fault) {
    static std::string reason;
    static const lab_bundle *const opened = [] {
        lab_bundle *found = nullptr;
        if (lab_bundle_from_memory(lab_embedded_files, lab_embedded_count, &found) != LAB_OK) reason = lab_reason();
        return found;
    }();
    fault = reason;
    return opened;
}

// One backend's runner, with its scratch and its counts.
class Guest {
public:
    explicit Guest(ggml_backend_vk_context *ctx) : ctx(ctx), device(ctx->device) {
        std::string fault, left_off;
        if (!device->buffer_device_address) left_off += " bufferDeviceAddress";
        if (!device->coopmat_support) left_off += " cooperativeMatrix";
        if (!device->coopmat2) left_off += " cooperativeMatrixWorkgroupScope";
        const lab_host host{vkGetInstanceProcAddr, static_cast<VkInstance>(vk_instance.instance),
                            static_cast<VkPhysicalDevice>(device->physical_device), static_cast<VkDevice>(device->device),
                            VK_NULL_HANDLE, left_off.c_str()};
        if (!(kernels = bundle(fault))) give_up(fault);
        else if (lab_runner_create(kernels, &host, &runner) != LAB_OK) give_up(lab_reason());
    }

    ~Guest() {
        lab_runner_destroy(runner);
        const std::string summary = "matmul-lab: took " + std::to_string(taken) + " of " + std::to_string(offered) + " matmuls, " +
                                    std::to_string(fused) + " of them fused and " + std::to_string(overlapped) + " beside another";
        if (!reports) {
            GGML_LOG_INFO("%s\n", summary.c_str());
            return;
        }
        std::fprintf(stderr, "%s\n", summary.c_str());
        for (const auto &[what, times] : left) std::fprintf(stderr, "matmul-lab: left %zu of %s\n", times, what.c_str());
    }

    bool takes(vk_context &subctx, const ggml_cgraph *graph, int index) {
        const ggml_tensor *node = graph->nodes[index];
        offered++;
        if (!recorded_early.empty() && recorded_early.front() == node) {
            recorded_early.pop_front();
            if (!ctx->num_additional_fused_ops) {
                taken++, overlapped++;
                return true;
            }
            ggml_vk_sync_buffers(ctx, subctx);  // ggml has fused it after all, so it is done again
        }
        std::vector<lab_matmul> together(1);
        const char *why_not = is_working ? obstacle(graph, index, ctx->num_additional_fused_ops, together[0]) : "the runner is off";
        if (why_not) return leave(node, why_not);
        std::vector<const ggml_tensor *> followers;
        if (groups && !ctx->num_additional_fused_ops) gather(graph, index, followers, together);
        if (!record(subctx, together)) return leave(node, "the runner is off");
        recorded_early.assign(followers.begin(), followers.end());
        taken++, fused += ctx->num_additional_fused_ops > 0;
        return true;
    }

private:
    ggml_backend_vk_context *const ctx;
    vk_device device;
    const bool reports = is_set("GGML_VK_LAB_REPORT"), fuses = !is_set("GGML_VK_LAB_DISABLE_FUSION");
    // The performance logger would give the first of a group the time of them all.
    const bool groups = !is_set("GGML_VK_LAB_DISABLE_GROUPS") && !std::getenv("GGML_VK_PERF_LOGGER");
    bool is_working = true;
    const lab_bundle *kernels = nullptr;
    lab_runner *runner = nullptr;
    vk_buffer memory;
    lab_scratch scratch{};
    std::deque<const ggml_tensor *> recorded_early;
    size_t offered = 0, taken = 0, fused = 0, overlapped = 0;
    std::map<std::string, size_t> left;

    void give_up(const std::string &reason) {
        const bool is_required = is_set("GGML_VK_LAB_REQUIRE");
        std::fprintf(stderr, "matmul-lab: %s: %s\n", is_required ? "error" : "ggml's own kernels run instead", reason.c_str());
        if (is_required) std::abort();
        is_working = false;
    }

    bool leave(const ggml_tensor *node, const char *reason) {
        if (!reports) return false;
        const ggml_tensor *a = node->src[0];
        const std::string what = std::string(ggml_type_name(a->type)) + " m=" + std::to_string(a->ne[1]) + " k=" + std::to_string(a->ne[0]) + ": " + reason;
        left[left.size() < MOST_NAMED || left.count(what) ? what : "other shapes"]++;
        return false;
    }

    // ggml rounds a misaligned tensor's offset down, and adds the difference to its size.
    VkDeviceAddress address_of(const ggml_tensor *tensor) const {
        const vk_subbuffer place = ggml_vk_tensor_subbuffer(ctx, tensor, true);
        return place.buffer->bda_addr ? place.buffer->bda_addr + place.offset + place.size - ggml_nbytes(tensor) : 0;
    }

    static bool is_plain_f32(const ggml_tensor *tensor) { return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor); }
    static int64_t rows_of(const ggml_tensor *tensor) { return tensor->ne[1] * tensor->ne[2] * tensor->ne[3]; }

    // Describes the node and so many after it, and says why the runner cannot take them, if it cannot.
    const char *obstacle(const ggml_cgraph *graph, int index, int fused_after, lab_matmul &matmul) const {
        const ggml_tensor *node = graph->nodes[index], *a = node->src[0], *b = node->src[1], *ids = node->src[2];
        const bool has_experts = node->op == GGML_OP_MUL_MAT_ID;
        if (node->op_params[HINT] || node->src[has_experts ? 3 : 2]) return "it is no plain matmul";
        if (a->ne[3] != 1 || (!has_experts && a->ne[2] != 1)) return "it has heads";
        if (!ggml_is_contiguous(a) || !is_plain_f32(b) || !is_plain_f32(node)) return "its operands have gaps, or are not f32";
        if (std::max({a->ne[0], a->ne[1], a->ne[2], rows_of(node)}) > INT32_MAX) return "it is too large";
        matmul.type = ggml_type_name(a->type), matmul.m = a->ne[1], matmul.k = a->ne[0], matmul.n = rows_of(b);
        if (has_experts) {
            matmul.experts = a->ne[2], matmul.used = ids->ne[0], matmul.n = ids->ne[1], matmul.separate_b = b->ne[1] > 1;
            if (ids->nb[0] != 4 || ids->nb[1] % 4 || !ids->nb[1] || (matmul.separate_b && b->ne[1] != ids->ne[0])) return "its ids or B lie oddly";
            matmul.ids = address_of(ids), matmul.ids_stride = ids->nb[1] / 4;
        }
        const int32_t precision = node->op_params[PRECISION_OF_B];
        matmul.least_b_bits = !precision || precision > GGML_PREC_F16 ? 0 : precision == GGML_PREC_F16 ? 16 : 32;
        for (int step = 1; step <= fused_after; step++) {
            if (!fuses || !fuse(graph->nodes[index + step - 1], graph->nodes[index + step], ids, matmul)) return "the runner does not fuse what follows it";
        }
        matmul.a = address_of(a), matmul.b = address_of(b), matmul.d = address_of(graph->nodes[index + fused_after]);
        return lab_offer(kernels, &matmul) == LAB_OK ? nullptr : lab_reason();
    }

    bool fuse(const ggml_tensor *so_far, const ggml_tensor *next, const ggml_tensor *ids, lab_matmul &matmul) const {
        const ggml_tensor *term = next->src[next->src[0] == so_far];
        if (!term || term == so_far || !uses(next, so_far) || !is_plain_f32(term) || !is_plain_f32(next) || !ggml_are_same_shape(so_far, next)) return false;
        VkDeviceAddress *place = nullptr;
        if (next->op == GGML_OP_ADD && !ids && ggml_are_same_shape(term, next)) {
            place = &matmul.addends[matmul.addends[0] != 0];
        } else if (next->op == GGML_OP_ADD_ID && ids && next->src[0] == so_far && next->src[2] == ids && !matmul.scales) {
            place = term->ne[0] == matmul.m && rows_of(term) == matmul.experts ? &matmul.biases : nullptr;
        } else if (next->op == GGML_OP_MUL && ids && term->ne[0] == 1 && term->ne[1] == matmul.used && rows_of(term) == rows_of(next)) {
            place = &matmul.scales;
        }
        return place && !*place && (*place = address_of(term));
    }

    static bool uses(const ggml_tensor *node, const ggml_tensor *source) { return node->src[0] == source || node->src[1] == source; }

    bool overlaps(const ggml_tensor *tensor, const std::vector<const ggml_tensor *> &others) const {
        const VkDeviceAddress start = address_of(tensor), end = start + ggml_nbytes(tensor);
        return std::any_of(others.begin(), others.end(), [&](const ggml_tensor *other) {
            const VkDeviceAddress its_start = address_of(other);
            return !its_start || (its_start < end && start < its_start + ggml_nbytes(other));
        });
    }

    // Adds the matmuls that come next, as q, k and v do, for as long as ggml would need no barrier before them.
    void gather(const ggml_cgraph *graph, int index, std::vector<const ggml_tensor *> &followers, std::vector<lab_matmul> &together) const {
        std::vector<const ggml_tensor *> read = ctx->unsynced_nodes_read, written = ctx->unsynced_nodes_written;
        while (++index < graph->n_nodes && together.size() < MOST_TOGETHER) {
            const ggml_tensor *node = graph->nodes[index];
            if (ggml_op_is_empty(node->op)) continue;
            const bool is_matmul = node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
            lab_matmul matmul{};
            if (!is_matmul || ggml_is_empty(node) || !node->buffer || !(node->flags & GGML_TENSOR_FLAG_COMPUTE)) return;
            if (obstacle(graph, index, 0, matmul) || (matmul.n <= MOST_FUSED_TOKENS && may_be_fused(graph, index))) return;
            if (overlaps(node, read) || overlaps(node, written)) return;
            for (const ggml_tensor *source : node->src) {
                if (source && overlaps(source, written)) return;
                if (source) read.push_back(source);
            }
            written.push_back(node), followers.push_back(node), together.push_back(matmul);
        }
    }

    static bool may_be_fused(const ggml_cgraph *graph, int index) {
        if (index + 1 == graph->n_nodes) return false;
        const ggml_tensor *next = graph->nodes[index + 1];
        return (next->op == GGML_OP_ADD || next->op == GGML_OP_ADD_ID || next->op == GGML_OP_MUL) && uses(next, graph->nodes[index]);
    }

    bool record(vk_context &subctx, const std::vector<lab_matmul> &together) {
        const VkCommandBuffer commands = static_cast<VkCommandBuffer>(subctx->s->buffer->buf);
        if (!memory && !set_up(commands)) return false;
        // Each of ggml's barriers clears this flag of its own scratch, so it can stand for the runner's too.
        scratch.busy = ctx->prealloc_split_k_need_sync;
        if (lab_record(runner, commands, together.data(), together.size(), &scratch) != LAB_OK) give_up(lab_reason());
        ctx->prealloc_split_k_need_sync = scratch.busy;
        return is_working;
    }

    bool set_up(VkCommandBuffer commands) {
        const VkDeviceSize size = lab_scratch_bytes(kernels, SCRATCH_AT_ONCE);
        try {
            memory = ggml_vk_create_buffer_device(device, size);
            scratch = {static_cast<VkBuffer>(memory->buffer), 0, size, memory->bda_addr, VK_FALSE};
            if (lab_record_setup(runner, commands, &scratch) != LAB_OK) give_up(lab_reason());
        } catch (const std::exception &) {
            give_up("there is no room for a scratch of " + std::to_string(size >> 20) + " MiB");
        }
        return is_working;
    }
};

struct Guests {
    std::mutex lock;
    std::map<const ggml_backend_vk_context *, std::unique_ptr<Guest>> by_backend;
};

// They are never destroyed at exit, when the driver may be gone.
inline Guests &guests() {
    static Guests *const all = new Guests;
    return *all;
}

inline bool takes(ggml_backend_vk_context *ctx, vk_context &subctx, const ggml_cgraph *graph, int index) {
    std::unique_lock<std::mutex> lock(guests().lock);
    std::unique_ptr<Guest> &guest = guests().by_backend[ctx];
    if (!guest) guest = std::make_unique<Guest>(ctx);
    lock.unlock();
    return guest->takes(subctx, graph, index);
}

// The backend's work has ended by now.
inline void forget(const ggml_backend_vk_context *ctx) {
    const std::lock_guard<std::mutex> lock(guests().lock);
    guests().by_backend.erase(ctx);
}

}  // namespace lab_ggml
