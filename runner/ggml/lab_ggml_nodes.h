// Reads the nodes of ggml's graph as work for the runner. It records nothing.
#pragma once
#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "../lab_runner.h"

namespace lab_ggml {

using Tensors = std::vector<const ggml_tensor *>;

// Nodes in a row that the runner does as one matmul. Only the last one's result is written.
struct Work {
    lab_matmul matmul{};
    int last = 0;
    Tensors read;
};

class Nodes {
public:
    Nodes(ggml_backend_vk_context *ctx, const ggml_cgraph *graph, const lab_bundle *kernels) : ctx(ctx), graph(graph), kernels(kernels) {}

    // Describes a matmul and so many nodes after it, and says why the runner cannot take them, if it cannot.
    const char *obstacle(int index, int fused_after, Work &work) const {
        const ggml_tensor *node = graph->nodes[index], *a = node->src[0], *b = node->src[1], *ids = node->src[2];
        const bool has_experts = node->op == GGML_OP_MUL_MAT_ID;
        if (node->op_params[HINT] || node->src[has_experts ? 3 : 2]) return "it is no plain matmul";
        if (a->ne[3] != 1 || (!has_experts && a->ne[2] != 1)) return "it has heads";
        if (!ggml_is_contiguous(a) || !is_plain_f32(b) || !is_plain_f32(node)) return "its operands have gaps, or are not f32";
        if (std::max({a->ne[0], a->ne[1], a->ne[2], rows_of(node)}) > INT32_MAX) return "it is too large";
        lab_matmul &matmul = work.matmul;
        matmul.type = ggml_type_name(a->type), matmul.m = a->ne[1], matmul.k = a->ne[0], matmul.n = rows_of(b);
        work.last = index, work.read = {a, b};
        if (has_experts) {
            matmul.experts = a->ne[2], matmul.used = ids->ne[0], matmul.n = ids->ne[1], matmul.separate_b = b->ne[1] > 1;
            if (ids->nb[0] != 4 || ids->nb[1] % 4 || !ids->nb[1] || (matmul.separate_b && b->ne[1] != ids->ne[0])) return "its ids or B lie oddly";
            matmul.ids = address_of(ids), matmul.ids_stride = ids->nb[1] / 4;
            work.read.push_back(ids);
        }
        const int32_t precision = node->op_params[PRECISION_OF_B];
        matmul.least_b_bits = !precision || precision > GGML_PREC_F16 ? 0 : precision == GGML_PREC_F16 ? 16 : 32;
        matmul.a = address_of(a), matmul.b = address_of(b), matmul.d = address_of(node);
        while (work.last < index + fused_after) {
            if (!fuse(work.last + 1, ids, work)) return "the runner does not fuse what follows it";
        }
        return lab_offer(kernels, &matmul) == LAB_OK ? nullptr : lab_reason();
    }

    // Lists the matmuls that come next, as k and v follow q, for as long as ggml would need no barrier before them.
    std::vector<Work> beside(int index) const {
        Tensors read = ctx->unsynced_nodes_read, written = ctx->unsynced_nodes_written;
        std::vector<Work> found;
        while (found.size() + 1 < MOST_TOGETHER && is_matmul(index = after(index))) {
            Work work;
            if (obstacle(index, 0, work) || (work.matmul.n <= MOST_FUSED_TOKENS && may_be_fused(index)) || clashes(work, read, written)) break;
            note(work, read, written);
            found.push_back(work);
        }
        return found;
    }

    // Takes in the add that follows, such as a layer's residual.
    std::optional<Work> with_its_add(const Work &plain) const {
        const int index = after(plain.last);
        if (!may_be_skipped(index) || graph->nodes[index]->op != GGML_OP_ADD || !ggml_node_has_n_uses(graph, plain.last, 1)) return {};
        Work work = plain;
        if (work.matmul.experts || !fuse(index, nullptr, work)) return {};
        // ggml has put the sum where it would be safe after the matmul. The runner itself looks at B.
        const ggml_tensor *sum = graph->nodes[index], *a = work.read.front(), *term = work.read.back();
        if (overlaps(sum, {a}) || (overlaps(sum, {term}) && address_of(sum) != address_of(term))) return {};
        return if_offered(work);
    }

    // Takes in the next matmul and the SwiGLU of the two, if they differ in nothing but their weights.
    std::optional<Work> with_its_pair(const Work &first) const {
        const int index = after(first.last), gating = after(index);
        Work second;
        if (!may_be_skipped(gating) || !is_matmul(index) || !is_swiglu(gating) || obstacle(index, 0, second)) return {};
        const ggml_tensor *one = graph->nodes[first.last], *other = graph->nodes[index], *glu = graph->nodes[gating];
        if (!uses(glu, one) || !uses(glu, other) || !ggml_node_has_n_uses(graph, first.last, 1) || !ggml_node_has_n_uses(graph, index, 1)) return {};
        if (one->src[1] != other->src[1] || one->src[0]->type != other->src[0]->type || one->src[2] || other->src[2]) return {};
        if (!is_plain_f32(glu) || overlaps(glu, {one->src[0], other->src[0]})) return {};
        Work work = first;
        work.last = gating, work.read.push_back(other->src[0]);
        work.matmul.gate_a = address_of(glu->src[0]->src[0]), work.matmul.a = address_of(glu->src[1]->src[0]), work.matmul.d = address_of(glu);
        work.matmul.least_b_bits = std::max(first.matmul.least_b_bits, second.matmul.least_b_bits);
        return if_offered(work);
    }

    // Gives the SwiGLU that follows and the matmul that takes it for its B, with any add after that.
    std::vector<Work> gated_after(int index) const {
        const int gating = after(index), multiplying = after(gating);
        if (!may_be_skipped(multiplying) || !is_matmul(multiplying) || !is_swiglu(gating)) return {};
        const ggml_tensor *glu = graph->nodes[gating], *gate = glu->src[0], *up = glu->src[1];
        if (graph->nodes[multiplying]->src[1] != glu || !is_plain_f32(gate) || !is_plain_f32(up)) return {};
        Work work;
        if (!ggml_node_has_n_uses(graph, gating, 1) || obstacle(multiplying, 0, work)) return {};
        work.read[1] = up, work.read.push_back(gate);
        work.matmul.b = address_of(up), work.matmul.gate = address_of(gate);
        if (!work.matmul.gate) return {};
        const std::optional<Work> added = with_its_add(work);
        if (added) return {*added};
        return if_offered(work) ? std::vector<Work>{work} : std::vector<Work>();
    }

    // Gives the RMS norm that follows and the matmuls that take it for their B, if nothing else needs it.
    std::vector<Work> normed_after(int index) const {
        const int norming = after(index), weighing = after(norming);
        if (!is_matmul(index = after(weighing))) return {};
        const ggml_tensor *norm = graph->nodes[norming], *weighed = graph->nodes[weighing], *x = norm->src[0], *weights = weighed->src[1];
        if (norm->op != GGML_OP_RMS_NORM || weighed->op != GGML_OP_MUL || weighed->src[0] != norm || !ggml_node_has_n_uses(graph, norming, 1)) return {};
        if (!is_plain_f32(x) || !is_plain_f32(weights) || weights->ne[0] != x->ne[0] || rows_of(weights) != 1 || !address_of(weights)) return {};
        std::vector<Work> found;
        Tensors read, written;
        int users = 0;
        for (; found.size() < MOST_TOGETHER && is_matmul(index) && graph->nodes[index]->src[1] == weighed; index = after(index)) {
            Work work;
            if (obstacle(index, 0, work)) return {};
            work.read[1] = x, work.read.push_back(weights);
            work.matmul.b = address_of(x), work.matmul.norm = address_of(weights);
            std::memcpy(&work.matmul.epsilon, norm->op_params, sizeof(float));
            const std::optional<Work> pair = with_its_pair(work);
            if (pair) work = *pair;
            if (!may_be_skipped(index = work.last) || !if_offered(work) || clashes(work, read, written)) return {};
            note(work, read, written);
            found.push_back(work), users += pair ? 2 : 1;
        }
        return ggml_node_has_n_uses(graph, weighing, users) ? found : std::vector<Work>();
    }

    bool clashes(const Work &work, const Tensors &read, const Tensors &written) const {
        const ggml_tensor *result = graph->nodes[work.last];
        return overlaps(result, read) || overlaps(result, written) ||
               std::any_of(work.read.begin(), work.read.end(), [&](const ggml_tensor *source) { return overlaps(source, written); });
    }

    void note(const Work &work, Tensors &read, Tensors &written) const {
        read.insert(read.end(), work.read.begin(), work.read.end());
        written.push_back(graph->nodes[work.last]);
    }

private:
    static constexpr size_t MOST_TOGETHER = 4;
    static constexpr uint32_t MOST_FUSED_TOKENS = 8;
    enum Parameter { HINT = 1, PRECISION_OF_B = 3 };  // places in a matmul's op_params

    ggml_backend_vk_context *const ctx;
    const ggml_cgraph *const graph;
    const lab_bundle *const kernels;

    static bool is_plain_f32(const ggml_tensor *tensor) { return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor); }
    static int64_t rows_of(const ggml_tensor *tensor) { return tensor->ne[1] * tensor->ne[2] * tensor->ne[3]; }
    static bool uses(const ggml_tensor *node, const ggml_tensor *source) { return node->src[0] == source || node->src[1] == source; }

    // Gives the next node that ggml would record, or else a place beyond the graph.
    int after(int index) const {
        while (++index < graph->n_nodes) {
            const ggml_tensor *node = graph->nodes[index];
            if (!ggml_op_is_empty(node->op) && !ggml_is_empty(node) && node->buffer && node->flags & GGML_TENSOR_FLAG_COMPUTE) break;
        }
        return index;
    }

    bool is_matmul(int index) const {
        return index < graph->n_nodes && (graph->nodes[index]->op == GGML_OP_MUL_MAT || graph->nodes[index]->op == GGML_OP_MUL_MAT_ID);
    }

    bool is_swiglu(int index) const {
        const ggml_tensor *node = graph->nodes[index];
        return node->op == GGML_OP_GLU && ggml_get_glu_op(node) == GGML_GLU_OP_SWIGLU && node->src[1];
    }

    // ggml submits its commands at the last node, and so has to meet that one itself.
    bool may_be_skipped(int index) const { return after(index) < graph->n_nodes; }

    bool may_be_fused(int index) const {
        if (index + 1 == graph->n_nodes) return false;
        const ggml_tensor *next = graph->nodes[index + 1];
        return (next->op == GGML_OP_ADD || next->op == GGML_OP_ADD_ID || next->op == GGML_OP_MUL) && uses(next, graph->nodes[index]);
    }

    std::optional<Work> if_offered(const Work &work) const {
        return lab_offer(kernels, &work.matmul) == LAB_OK ? std::optional<Work>(work) : std::nullopt;
    }

    bool fuse(int index, const ggml_tensor *ids, Work &work) const {
        const ggml_tensor *so_far = graph->nodes[work.last], *next = graph->nodes[index], *term = next->src[next->src[0] == so_far];
        if (!term || term == so_far || !uses(next, so_far) || !is_plain_f32(term) || !is_plain_f32(next) || !ggml_are_same_shape(so_far, next)) return false;
        lab_matmul &matmul = work.matmul;
        VkDeviceAddress *place = nullptr;
        if (next->op == GGML_OP_ADD && !ids && ggml_are_same_shape(term, next)) {
            place = &matmul.addends[matmul.addends[0] != 0];
        } else if (next->op == GGML_OP_ADD_ID && ids && next->src[0] == so_far && next->src[2] == ids && !matmul.scales) {
            place = term->ne[0] == matmul.m && rows_of(term) == matmul.experts ? &matmul.biases : nullptr;
        } else if (next->op == GGML_OP_MUL && ids && term->ne[0] == 1 && term->ne[1] == matmul.used && rows_of(term) == rows_of(next)) {
            place = &matmul.scales;
        }
        work.last = index, work.read.push_back(term), matmul.d = address_of(next);
        return place && !*place && (*place = address_of(term));
    }

    // ggml rounds a misaligned tensor's offset down, and adds the difference to its size.
    VkDeviceAddress address_of(const ggml_tensor *tensor) const {
        const vk_subbuffer place = ggml_vk_tensor_subbuffer(ctx, tensor, true);
        return place.buffer->bda_addr ? place.buffer->bda_addr + place.offset + place.size - ggml_nbytes(tensor) : 0;
    }

    bool overlaps(const ggml_tensor *tensor, const Tensors &others) const {
        const VkDeviceAddress start = address_of(tensor), end = start + ggml_nbytes(tensor);
        return std::any_of(others.begin(), others.end(), [&](const ggml_tensor *other) {
            const VkDeviceAddress its_start = address_of(other);
            return !its_start || (its_start < end && start < its_start + ggml_nbytes(other));
        });
    }
};

}  // namespace lab_ggml
