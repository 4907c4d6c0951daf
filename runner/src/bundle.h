// A bundle in memory. The manifest's format is in the lab's manual, under Bundles.
#pragma once
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "device_features.h"
#include "refusal.h"

namespace lab {

constexpr uint32_t PUSH_BYTES = 128, STAGES = 4, MATMUL_STAGE = 2;

enum Form : uint32_t { PLAIN = 0, FUSED = 1, GATED = 2, IN_COMPANY = 4, PAIRED = 8, NORMED = 16 };

// What a pass is given. Those before IDS_STRIDE are addresses, and take two words.
enum class Source { A, B, D, IDS, CODEBOOK, COUNTERS, FIRST_FUSED, SECOND_FUSED, GATE, GATE_A, NORM, NOTHING, SCRATCH, IDS_STRIDE, EPSILON, NUMBER };

struct Argument {
    Source source;
    uint32_t number;  // itself, or which of the plan's scratches
};

struct Pass {
    uint32_t pipeline, stage, groups[2];
    std::vector<Argument> arguments;
};

struct Plan {
    uint32_t b_bits;
    VkDeviceSize counter_bytes;
    std::vector<VkDeviceSize> scratch_bytes;
    std::vector<Pass> passes;
    bool reads_b_late;  // while D may be written
};

struct Pipeline {
    std::string name, file;
    uint32_t subgroup_size;  // or 0 for any
    std::vector<uint32_t> ids, constants;
};

struct Shape {
    VkDeviceSize matrix_bytes;
    std::string codebook;                                 // its file, if it has one
    std::map<std::pair<uint32_t, uint32_t>, Plan> plans;  // by n and form
};

using ShapeKey = std::tuple<std::string, uint32_t, uint32_t, uint32_t, uint32_t, bool>;  // as in a line of the manifest

struct ScratchLayout {
    std::map<std::string, VkDeviceSize> codebooks;  // where each file starts
    VkDeviceSize counters, counter_bytes;           // where they start, and the room for one matmul's
    VkDeviceSize fixed_bytes;                       // of those two
    VkDeviceSize plan_bytes;                        // the most that any plan needs besides
};

VkDeviceSize bytes_of(const Plan &plan);
ScratchLayout scratch_layout(const lab_bundle &bundle);

}  // namespace lab

struct lab_bundle {
    std::map<std::string, std::string> header;
    std::map<std::string, std::vector<uint32_t>> files;
    std::vector<lab::Pipeline> pipelines;
    std::map<lab::ShapeKey, lab::Shape> shapes;
    lab::ScratchLayout layout;
    lab::DeviceFeatures features;
    lab_needs needs;
};
