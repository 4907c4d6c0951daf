// A bundle's pipelines on one device.
#pragma once
#include <mutex>

#include "bundle.h"

#define LAB_DEVICE_FUNCTIONS(X)                                                                                     \
    X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateShaderModule) X(DestroyShaderModule)                   \
    X(CreateComputePipelines) X(DestroyPipeline) X(CmdBindPipeline) X(CmdPushConstants) X(CmdDispatch)              \
    X(CmdPipelineBarrier) X(CmdFillBuffer) X(CmdUpdateBuffer)

struct lab_runner {
    lab_runner(const lab_bundle &bundle, const lab_host &host);
    ~lab_runner();

    VkPipeline pipeline(uint32_t index);

    const lab_bundle &bundle;
    VkPipelineLayout layout = VK_NULL_HANDLE;
#define LAB_DECLARE(name) PFN_vk##name name;
    LAB_DEVICE_FUNCTIONS(LAB_DECLARE)
#undef LAB_DECLARE

private:
    const lab_host host;
    bool can_fix_subgroup_size = false;
    std::mutex building;
    std::vector<VkPipeline> pipelines;

    void require_its_device();
    VkPipeline built(const lab::Pipeline &pipeline);
};
