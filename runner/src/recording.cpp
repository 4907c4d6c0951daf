// Finds each matmul's plan, gives it its part of the scratch, and records the passes stage by stage.
//
// A scratch holds the codebooks, then counters for each matmul that runs at once, then what passes hand each other.
#include <algorithm>
#include <array>
#include <cstring>

#include "runner.h"

namespace lab {
namespace {

constexpr uint32_t MOST_AT_ONCE = 4;

VkDeviceSize aligned(VkDeviceSize bytes) { return (bytes + 255) / 256 * 256; }

uint32_t bits_of(float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}

struct Found {
    const Shape *shape;
    const Plan *plan;
    const char *why_not;
};

ShapeKey key_of(const lab_matmul &one) {
    return {one.type ? one.type : "", one.m, one.k, one.experts, one.experts ? one.used : 0, one.experts && one.separate_b && one.used > 1};
}

// A plan for company is only quicker, and a gated one that fuses can be given nothing to fuse.
const Plan *plan_for(const Shape &shape, uint32_t n, uint32_t form, bool has_company) {
    for (const uint32_t besides : {has_company ? IN_COMPANY : PLAIN, PLAIN, form & GATED ? FUSED : PLAIN}) {
        if (const auto found = shape.plans.find({n, form | besides}); found != shape.plans.end()) return &found->second;
    }
    return nullptr;
}

bool overwrites_b(const lab_matmul &one) {
    const VkDeviceSize d_rows = VkDeviceSize(one.n) * (one.experts ? one.used : 1), b_rows = one.separate_b ? d_rows : one.n;
    const auto meets = [&](VkDeviceAddress source) { return source && source < one.d + 4 * d_rows * one.m && one.d < source + 4 * b_rows * one.k; };
    return meets(one.b) || meets(one.gate);
}

Found find(const lab_bundle &bundle, const lab_matmul &one, bool has_company) {
    const auto not_mine = [](const char *reason) { return Found{nullptr, nullptr, reason}; };
    const auto shape = bundle.shapes.find(key_of(one));
    if (shape == bundle.shapes.end()) return not_mine("the bundle does not have its shape");
    const VkDeviceAddress of_plain = one.addends[0] | one.addends[1], of_experts = one.biases | one.scales;
    const uint32_t form = (of_plain || of_experts ? FUSED : PLAIN) | (one.gate ? GATED : PLAIN) | (one.gate_a ? PAIRED : PLAIN) |
                          (one.norm ? NORMED : PLAIN);
    // A plan for company must not turn down what lab_offer has accepted.
    const Plan *plan = plan_for(shape->second, one.n, form, has_company && !one.least_b_bits && !overwrites_b(one));
    if (!plan || (one.experts ? of_plain : of_experts)) return not_mine(form ? "the bundle does not fuse it" : "the bundle does not have its n");
    if (plan->b_bits < one.least_b_bits) return not_mine("its kernel would round B more than is allowed");
    if (!one.a || !one.b || !one.d || (one.experts && !one.ids)) return not_mine("an operand has no address");
    if ((one.a | one.b | one.gate | one.gate_a | one.norm | one.d) % 16 || (one.ids | of_plain | of_experts) % 4) return not_mine("an operand is misaligned");
    if (plan->reads_b_late && overwrites_b(one)) return not_mine("its D would be written over its B");
    if (one.ids_stride && one.ids_stride < one.used) return not_mine("its tokens' ids overlap");
    return {&shape->second, plan, nullptr};
}

struct Dispatch {
    VkPipeline pipeline;
    std::array<uint32_t, 2> groups;
    std::vector<uint32_t> words;

    bool operator==(const Dispatch &other) const { return pipeline == other.pipeline && groups == other.groups && words == other.words; }
};

// Matmuls that run side by side.
class Wave {
public:
    Wave(lab_runner &runner, const lab_scratch &scratch)
        : runner(&runner), scratch(&scratch), layout(&runner.bundle.layout), used(layout->fixed_bytes) {}

    std::array<std::vector<Dispatch>, STAGES> stages;
    bool writes_scratch = false;

    bool has_room_for(const Plan &plan) const { return matmuls < MOST_AT_ONCE && used + bytes_of(plan) <= scratch->size; }

    void add(const lab_matmul &matmul, const Found &found) {
        std::vector<VkDeviceAddress> places(found.plan->scratch_bytes.size());
        for (const Pass &pass : found.plan->passes) {
            const auto dispatch = [&] { return dispatch_of(pass, matmul, *found.shape, places); };
            std::vector<uint32_t> written;
            for (const Argument &argument : pass.arguments) {
                if (argument.source == Source::SCRATCH && !places[argument.number]) written.push_back(argument.number);
            }
            // A pass before the matmul writes nothing but its scratch, so one that is given the same has the same result.
            if (pass.stage < MATMUL_STAGE && written.size() == 1) {
                const Prepared wanted{dispatch(), pass.stage, found.plan->scratch_bytes[written[0]], scratch->address + used};
                const auto same = std::find_if(prepared.begin(), prepared.end(), [&](const Prepared &one) { return one.serves(wanted); });
                if (same != prepared.end()) {
                    places[written[0]] = same->address;
                    continue;
                }
                prepared.push_back(wanted);
            }
            for (const uint32_t index : written) {
                places[index] = scratch->address + used;
                used += aligned(found.plan->scratch_bytes[index]);
            }
            stages[pass.stage].push_back(dispatch());
        }
        writes_scratch |= !places.empty() || found.plan->counter_bytes;
        matmuls++;
    }

private:
    struct Prepared {
        Dispatch with_no_target;
        uint32_t stage;
        VkDeviceSize bytes;
        VkDeviceAddress address;

        bool serves(const Prepared &other) const { return with_no_target == other.with_no_target && stage == other.stage && bytes >= other.bytes; }
    };

    lab_runner *runner;
    const lab_scratch *scratch;
    const ScratchLayout *layout;
    VkDeviceSize used;
    uint32_t matmuls = 0;
    std::vector<Prepared> prepared;

    Dispatch dispatch_of(const Pass &pass, const lab_matmul &matmul, const Shape &shape, const std::vector<VkDeviceAddress> &places) const {
        const auto value_of = [&](const Argument &argument) -> uint64_t {
            switch (argument.source) {
            case Source::A: return matmul.a;
            case Source::B: return matmul.b;
            case Source::D: return matmul.d;
            case Source::IDS: return matmul.ids;
            case Source::CODEBOOK: return shape.codebook.empty() ? 0 : scratch->address + layout->codebooks.at(shape.codebook);
            case Source::COUNTERS: return scratch->address + layout->counters + matmuls * layout->counter_bytes;
            case Source::FIRST_FUSED: return matmul.experts ? matmul.biases : matmul.addends[0];
            case Source::SECOND_FUSED: return matmul.experts ? matmul.scales : matmul.addends[1];
            case Source::GATE: return matmul.gate;
            case Source::GATE_A: return matmul.gate_a;
            case Source::NORM: return matmul.norm;
            case Source::EPSILON: return bits_of(matmul.epsilon);
            case Source::SCRATCH: return places[argument.number];
            case Source::IDS_STRIDE: return matmul.ids_stride ? matmul.ids_stride : matmul.used;
            case Source::NUMBER: return argument.number;
            case Source::NOTHING: break;
            }
            return 0;
        };
        Dispatch dispatch{runner->pipeline(pass.pipeline), {pass.groups[0], pass.groups[1]}, {}};
        dispatch.words.reserve(PUSH_BYTES / 4);
        for (const Argument &argument : pass.arguments) {
            const uint64_t value = value_of(argument);
            dispatch.words.push_back(uint32_t(value));
            if (argument.source < Source::IDS_STRIDE) dispatch.words.push_back(uint32_t(value >> 32));
        }
        return dispatch;
    }
};

void wait_for(VkPipelineStageFlags stage, VkAccessFlags writes, const lab_runner &runner, VkCommandBuffer commands) {
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, writes, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    runner.CmdPipelineBarrier(commands, stage, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void record(const Wave &wave, const lab_runner &runner, VkCommandBuffer commands, lab_scratch &scratch) {
    bool waits = wave.writes_scratch && scratch.busy;
    for (const std::vector<Dispatch> &stage : wave.stages) {
        if (stage.empty()) continue;
        if (waits) wait_for(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT, runner, commands);
        for (const Dispatch &dispatch : stage) {
            runner.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline);
            runner.CmdPushConstants(commands, runner.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, uint32_t(4 * dispatch.words.size()), dispatch.words.data());
            runner.CmdDispatch(commands, dispatch.groups[0], dispatch.groups[1], 1);
        }
        waits = true;
    }
    if (wave.writes_scratch) scratch.busy = VK_TRUE;
}

void require_enough(const lab_bundle &bundle, const lab_scratch &scratch) {
    const VkDeviceSize least = lab_scratch_bytes(&bundle, 1);
    if (scratch.size >= least && scratch.buffer && scratch.address && scratch.address % 16 == 0 && scratch.offset % 256 == 0) return;
    throw Refusal(LAB_BAD_CALL, "the scratch needs a buffer, an aligned address and " + std::to_string(least) + " bytes");
}

}  // namespace

VkDeviceSize bytes_of(const Plan &plan) {
    VkDeviceSize total = 0;
    for (const VkDeviceSize bytes : plan.scratch_bytes) total += aligned(bytes);
    return total;
}

ScratchLayout scratch_layout(const lab_bundle &bundle) {
    ScratchLayout layout{{}, 0, aligned(1), 0, 0};
    for (const auto &[key, shape] : bundle.shapes) {
        if (!shape.codebook.empty() && layout.codebooks.emplace(shape.codebook, layout.counters).second) {
            layout.counters += aligned(4 * bundle.files.at(shape.codebook).size());
        }
        for (const auto &[n, plan] : shape.plans) {
            layout.counter_bytes = std::max(layout.counter_bytes, aligned(plan.counter_bytes));
            layout.plan_bytes = std::max(layout.plan_bytes, bytes_of(plan));
        }
    }
    layout.fixed_bytes = layout.counters + MOST_AT_ONCE * layout.counter_bytes;
    return layout;
}

}  // namespace lab

lab_status lab_offer(const lab_bundle *bundle, const lab_matmul *matmul) {
    // No exception is thrown for it, since a host may offer thousands a second that are not the runner's.
    const char *why_not = nullptr;
    const lab_status status = lab::guarded([&] {
        if ((why_not = lab::find(*bundle, *matmul, false).why_not)) lab::last_reason = why_not;
    });
    return status == LAB_OK && why_not ? LAB_NOT_MINE : status;
}

VkDeviceSize lab_a_bytes(const lab_bundle *bundle, const lab_matmul *matmul) {
    VkDeviceSize bytes = 0;
    lab::guarded([&] { bytes = bundle->shapes.at(lab::key_of(*matmul)).matrix_bytes * std::max(matmul->experts, 1u); });
    return bytes;
}

VkDeviceSize lab_scratch_bytes(const lab_bundle *bundle, uint32_t at_once) {
    return bundle->layout.fixed_bytes + std::clamp(at_once, 1u, lab::MOST_AT_ONCE) * bundle->layout.plan_bytes;
}

lab_status lab_record_setup(lab_runner *runner, VkCommandBuffer commands, lab_scratch *scratch) {
    return lab::guarded([&] {
        const lab::ScratchLayout &layout = runner->bundle.layout;
        lab::require_enough(runner->bundle, *scratch);
        for (const auto &[file, offset] : layout.codebooks) {
            const std::vector<uint32_t> &words = runner->bundle.files.at(file);
            runner->CmdUpdateBuffer(commands, scratch->buffer, scratch->offset + offset, 4 * words.size(), words.data());
        }
        runner->CmdFillBuffer(commands, scratch->buffer, scratch->offset + layout.counters, layout.fixed_bytes - layout.counters, 0);
        lab::wait_for(VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT, *runner, commands);
        scratch->busy = VK_FALSE;
    });
}

lab_status lab_record(lab_runner *runner, VkCommandBuffer commands, const lab_matmul *matmuls, uint32_t count, lab_scratch *scratch) {
    return lab::guarded([&] {
        lab::require_enough(runner->bundle, *scratch);
        const bool have_company = count > 1 && scratch->size >= lab_scratch_bytes(&runner->bundle, 2);
        std::vector<lab::Wave> waves;
        for (const lab_matmul *matmul = matmuls; matmul < matmuls + count; matmul++) {
            const lab::Found found = lab::find(runner->bundle, *matmul, have_company);
            if (found.why_not) throw lab::Refusal(LAB_NOT_MINE, found.why_not);
            if (waves.empty() || !waves.back().has_room_for(*found.plan)) waves.emplace_back(*runner, *scratch);
            waves.back().add(*matmul, found);
        }
        for (const lab::Wave &wave : waves) lab::record(wave, *runner, commands, *scratch);
    });
}
