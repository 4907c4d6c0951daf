#include "runner.h"

using lab::Refusal;

namespace {

template <class Structure> Structure blank(VkStructureType type, void *next = nullptr) {
    Structure structure{};
    structure.sType = type, structure.pNext = next;
    return structure;
}

void require_success(VkResult result, const std::string &doing) {
    if (result != VK_SUCCESS) throw Refusal(LAB_FAILED, "the driver gave VkResult " + std::to_string(result) + " " + doing);
}

std::string trimmed(std::string text) {
    text.erase(text.find_last_not_of(' ') + 1);
    return text.erase(0, text.find_first_not_of(' '));
}

}  // namespace

lab_runner::lab_runner(const lab_bundle &bundle, const lab_host &host)
    : bundle(bundle), host(host), pipelines(bundle.pipelines.size(), VK_NULL_HANDLE) {
    if (!host.find || !host.instance || !host.card || !host.device) {
        throw Refusal(LAB_BAD_CALL, "the host must give vkGetInstanceProcAddr, its instance, its card and its device");
    }
    require_its_device();
    const auto find = reinterpret_cast<PFN_vkGetDeviceProcAddr>(host.find(host.instance, "vkGetDeviceProcAddr"));
#define LAB_LOAD(name) name = reinterpret_cast<PFN_vk##name>(find(host.device, "vk" #name));
    LAB_DEVICE_FUNCTIONS(LAB_LOAD)
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, lab::PUSH_BYTES};
    auto info = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
    info.pushConstantRangeCount = 1, info.pPushConstantRanges = &range;
    require_success(CreatePipelineLayout(host.device, &info, nullptr, &layout), "for a pipeline layout");
}

lab_runner::~lab_runner() {
    for (const VkPipeline pipeline : pipelines) DestroyPipeline(host.device, pipeline, nullptr);
    DestroyPipelineLayout(host.device, layout, nullptr);
}

// A lane layout is the driver's own choice, and no query tells it. So only the driver that was probed will do.
void lab_runner::require_its_device() {
    const auto query = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(host.find(host.instance, "vkGetPhysicalDeviceProperties2"));
    if (!query) throw Refusal(LAB_BAD_CALL, "the host's instance is for Vulkan 1.0; make it for 1.3");
    auto all = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
    query(host.card, &all);
    const auto require_equal = [&](const std::string &what, const std::string &wanted, const std::string &found) {
        if (trimmed(wanted) == trimmed(found)) return;
        throw Refusal(LAB_OTHER_DEVICE, "the bundle is for " + what + wanted + ", not " + trimmed(found) + "; export it again here");
    };
    require_equal("", bundle.needs.device, all.properties.deviceName);

    auto newest = blank<VkPhysicalDeviceVulkan13Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
    auto driver = blank<VkPhysicalDeviceDriverProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES,
                                                          all.properties.apiVersion >= VK_API_VERSION_1_3 ? &newest : nullptr);
    auto subgroups = blank<VkPhysicalDeviceSubgroupProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, &driver);
    all.pNext = &subgroups;
    query(host.card, &all);
    require_equal("the driver ", bundle.needs.driver, std::string(driver.driverName) + " " + driver.driverInfo);
    require_equal("subgroups of ", bundle.header.at("subgroup_size"), std::to_string(subgroups.subgroupSize));
    can_fix_subgroup_size = newest.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;

    std::istringstream left_off(host.features_left_off ? host.features_left_off : "");
    for (std::string feature; left_off >> feature;) {
        if ((" " + std::string(bundle.needs.features) + " ").find(" " + feature + " ") == std::string::npos) continue;
        throw Refusal(LAB_OTHER_DEVICE, "the bundle needs " + feature + ", which this program has left off; export it with a path that does not");
    }
}

VkPipeline lab_runner::pipeline(uint32_t index) {
    const std::lock_guard<std::mutex> lock(building);
    if (!pipelines[index]) pipelines[index] = built(bundle.pipelines[index]);
    return pipelines[index];
}

VkPipeline lab_runner::built(const lab::Pipeline &pipeline) {
    std::vector<VkSpecializationMapEntry> entries;
    for (const uint32_t id : pipeline.ids) entries.push_back({id, uint32_t(4 * entries.size()), 4});
    const VkSpecializationInfo constants{uint32_t(entries.size()), entries.data(), 4 * entries.size(), pipeline.constants.data()};
    auto size = blank<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
    size.requiredSubgroupSize = pipeline.subgroup_size;
    auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    info.layout = layout;
    info.stage = blank<VkPipelineShaderStageCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                        pipeline.subgroup_size && can_fix_subgroup_size ? &size : nullptr);
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT, info.stage.pName = "main", info.stage.pSpecializationInfo = &constants;
    if (pipeline.subgroup_size) info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;

    const std::vector<uint32_t> &code = bundle.files.at(pipeline.file);
    auto module = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    module.codeSize = 4 * code.size(), module.pCode = code.data();
    require_success(CreateShaderModule(host.device, &module, nullptr, &info.stage.module), "for " + pipeline.file);
    VkPipeline handle = VK_NULL_HANDLE;
    const VkResult result = CreateComputePipelines(host.device, host.cache, 1, &info, nullptr, &handle);
    DestroyShaderModule(host.device, info.stage.module, nullptr);
    require_success(result, "for the pipeline " + pipeline.name);

    // Profilers show it. The function is there only if the host has asked for debug utils.
    if (const auto name = reinterpret_cast<PFN_vkSetDebugUtilsObjectNameEXT>(host.find(host.instance, "vkSetDebugUtilsObjectNameEXT"))) {
        auto naming = blank<VkDebugUtilsObjectNameInfoEXT>(VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT);
        naming.objectType = VK_OBJECT_TYPE_PIPELINE, naming.objectHandle = (uint64_t) handle, naming.pObjectName = pipeline.name.c_str();
        name(host.device, &naming);
    }
    return handle;
}

lab_status lab_runner_create(const lab_bundle *bundle, const lab_host *host, lab_runner **runner) {
    *runner = nullptr;
    return lab::guarded([&] { *runner = new lab_runner(*bundle, *host); });
}

void lab_runner_destroy(lab_runner *runner) { delete runner; }

lab_status lab_build_pipelines(lab_runner *runner) {
    return lab::guarded([&] {
        for (uint32_t index = 0; index < runner->bundle.pipelines.size(); index++) runner->pipeline(index);
    });
}
