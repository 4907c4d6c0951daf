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

#include "lab_ggml_nodes.h"

extern const lab_file lab_embedded_files[];
extern const size_t lab_embedded_count;

namespace lab_ggml {

constexpr size_t MOST_NAMED = 20;
constexpr uint32_t SCRATCH_AT_ONCE = 2;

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
                                    std::to_string(fused) + " of them fused, " + std::to_string(gated) + " gated, " +
                                    std::to_string(normed) + " normed and " + std::to_string(overlapped) + " beside another";
        if (!reports) {
            GGML_LOG_INFO("%s\n", summary.c_str());
            return;
        }
        std::fprintf(stderr, "%s\n", summary.c_str());
        for (const auto &[what, times] : left) std::fprintf(stderr, "matmul-lab: left %zu of %s\n", times, what.c_str());
    }

    bool takes(vk_context &subctx, const ggml_cgraph *graph, int index) {
        const Nodes nodes(ctx, graph, kernels);
        offered++;
        if (!took_it_early(subctx, graph->nodes[index]) && !takes_it_now(subctx, nodes, graph, index)) return false;
        taken++;
        while (chains && recorded_early.empty()) {
            const int last = index + ctx->num_additional_fused_ops;
            std::vector<Work> next = nodes.gated_after(last);
            if (next.empty()) next = nodes.normed_after(last);
            if (next.empty() || (next.size() > 1 && !groups) || !record_in_place_of_nodes(subctx, nodes, index, next)) break;
            offered += next.size(), taken += next.size(), overlapped += next.size() - 1;
        }
        return true;
    }

private:
    ggml_backend_vk_context *const ctx;
    vk_device device;
    const bool reports = is_set("GGML_VK_LAB_REPORT"), fuses = !is_set("GGML_VK_LAB_DISABLE_FUSION");
    // The performance logger would give one node the time of several, unless it times them together anyway.
    const bool times_each_node = std::getenv("GGML_VK_PERF_LOGGER") && !std::getenv("GGML_VK_PERF_LOGGER_CONCURRENT");
    const bool groups = !is_set("GGML_VK_LAB_DISABLE_GROUPS") && !times_each_node;
    const bool chains = fuses && !std::getenv("GGML_VK_DISABLE_FUSION") && !times_each_node;
    bool is_working = true;
    const lab_bundle *kernels = nullptr;
    lab_runner *runner = nullptr;
    vk_buffer memory;
    lab_scratch scratch{};
    std::deque<const ggml_tensor *> recorded_early;
    size_t offered = 0, taken = 0, fused = 0, gated = 0, normed = 0, overlapped = 0;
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

    bool took_it_early(vk_context &subctx, const ggml_tensor *node) {
        if (recorded_early.empty() || recorded_early.front() != node) return false;
        recorded_early.pop_front();
        if (ctx->num_additional_fused_ops) {  // ggml has fused it after all, so it is done again
            ggml_vk_sync_buffers(ctx, subctx);
            return false;
        }
        overlapped++;
        return true;
    }

    bool takes_it_now(vk_context &subctx, const Nodes &nodes, const ggml_cgraph *graph, int index) {
        const ggml_tensor *node = graph->nodes[index];
        const int fused_by_ggml = ctx->num_additional_fused_ops;
        Work work;
        if (!is_working) return leave(node, "the runner is off");
        if (fused_by_ggml && !fuses) return leave(node, "fusion is off");
        if (const char *why_not = nodes.obstacle(index, fused_by_ggml, work)) return leave(node, why_not);
        if (chains && !fused_by_ggml) {
            std::optional<Work> longer = nodes.with_its_add(work);
            if (longer || (longer = nodes.with_its_pair(work))) {
                Tensors &written = ctx->unsynced_nodes_written;
                written.erase(std::remove(written.begin(), written.end(), node), written.end());
                if (record_in_place_of_nodes(subctx, nodes, index, {*longer})) return true;
                written.push_back(node);
                return leave(node, "the runner is off");
            }
        }
        const std::vector<Work> followers = groups && !fused_by_ggml ? nodes.beside(index) : std::vector<Work>();
        std::vector<lab_matmul> together{work.matmul};
        for (const Work &one : followers) together.push_back(one.matmul);
        if (!record(subctx, together)) return leave(node, "the runner is off");
        for (const Work &one : followers) recorded_early.push_back(graph->nodes[one.last]);
        fused += fused_by_ggml > 0;
        return true;
    }

    // ggml passes over the nodes that it is told were fused. So their barrier, and its lists for the next, fall to this.
    bool record_in_place_of_nodes(vk_context &subctx, const Nodes &nodes, int index, const std::vector<Work> &works) {
        Tensors &read = ctx->unsynced_nodes_read, &written = ctx->unsynced_nodes_written;
        if (std::any_of(works.begin(), works.end(), [&](const Work &work) { return nodes.clashes(work, read, written); })) {
            ggml_vk_sync_buffers(ctx, subctx);
            read.clear(), written.clear();
        }
        std::vector<lab_matmul> together;
        for (const Work &work : works) nodes.note(work, read, written), together.push_back(work.matmul);
        if (!record(subctx, together)) return false;
        ctx->num_additional_fused_ops = works.back().last - index;
        for (const lab_matmul &one : together) {
            const bool is_a_pair = one.gate_a;
            offered += is_a_pair, taken += is_a_pair, normed += one.norm ? 1 + is_a_pair : 0;
            fused += one.addends[0] != 0, gated += one.gate || is_a_pair;
        }
        return true;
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
