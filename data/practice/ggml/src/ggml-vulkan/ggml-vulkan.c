// The practice tree's Vulkan backend: one dispatch a node, on memory that the host can see.
#include "backend.h"

#include <stdlib.h>
#include <string.h>

#define VK(name) ((PFN_vk##name) vkGetInstanceProcAddr(instance, "vk" #name))
#define INFO(kind, type, ...) &(Vk##kind) {VK_STRUCTURE_TYPE_##type, __VA_ARGS__}
#define SHADERS(X) X(F32, add) X(F16, matmul_f16) X(Q4_0, matmul_q4_0) X(Q8_0, matmul_q8_0) X(Q2_TOY, matmul_q2_toy)
#define DECLARE(type, name) extern const unsigned char name##_data[]; extern const uint64_t name##_len;
#define LIST(type, name) [type] = {#name, name##_data, &name##_len},
SHADERS(DECLARE)

// By the type of A. No matmul takes f32, so that place holds the add.
static struct shader { const char *name; const void *code; const uint64_t *size; VkPipeline pipeline; } shaders[] = {
    SHADERS(LIST)
};
struct operands { uint64_t a, b, ids, addend, d; uint32_t m, k, row_bytes, rows_of_d_for_one_of_b, flags[3]; };

static VkInstance instance;
static VkPhysicalDevice card;
static VkDevice device;
static VkQueue queue;
static VkCommandBuffer commands;
static VkPipelineLayout layout;
static bool names_pipelines, fuses;

static VkPipeline pipeline_for(int type) {
    struct shader *shader = &shaders[type];
    if (shader->pipeline) return shader->pipeline;
    VkPipelineShaderStageCreateInfo *stage = INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
        .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main");
    VK(CreateShaderModule)(device, INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
        .codeSize = *shader->size, .pCode = shader->code), NULL, &stage->module);
    VK(CreateComputePipelines)(device, NULL, 1, INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
        .stage = *stage, .layout = layout), NULL, &shader->pipeline);
    if (names_pipelines) VK(SetDebugUtilsObjectNameEXT)(device, INFO(DebugUtilsObjectNameInfoEXT,
        DEBUG_UTILS_OBJECT_NAME_INFO_EXT, NULL, VK_OBJECT_TYPE_PIPELINE, (uint64_t) shader->pipeline, shader->name));
    return shader->pipeline;
}

static bool is_matmul(const struct ggml_tensor *node) { return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID; }

// `sum` is the add that follows a matmul, if the two are fused.
void record(const struct ggml_tensor *node, const struct ggml_tensor *sum) {
    const struct ggml_tensor *a = node->src[0], *b = node->src[1], *ids = node->src[2];
    uint32_t m = node->ne[0], rows = node->ne[1] * node->ne[2];
    struct operands p = {.b = a->address, .addend = b ? b->address : 0, .d = node->address, .m = m,
                         .k = node->op - GGML_OP_ADD, .row_bytes = node->op_params[0]};
    if (is_matmul(node)) p = (struct operands) {
        a->address, b->address, ids ? ids->address : 0, sum ? sum->src[1]->address : 0, (sum ? sum : node)->address,
        m, a->ne[0], a->nb[1], rows / (b->ne[1] * b->ne[2]), {!!ids, !!sum, b->type == F16}};
    VK(CmdBindPipeline)(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_for(a->type));
    VK(CmdPushConstants)(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof p, &p);
    VK(CmdDispatch)(commands, (m + 63) / 64, rows, 1);
}

void wait_for_writes(void) {
    VK(CmdPipelineBarrier)(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, INFO(MemoryBarrier, MEMORY_BARRIER,
        NULL, VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT), 0, NULL, 0, NULL);
}

static int compute(struct ggml_cgraph *graph) {
    VK(BeginCommandBuffer)(commands, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO));
    for (struct ggml_tensor **node = graph->nodes, **end = node + graph->n_nodes; node < end; node++) {
        bool fused = fuses && node[0]->op == GGML_OP_MUL_MAT && node + 1 < end && node[1]->op == GGML_OP_ADD;
        if (is_matmul(node[0])) node += pass_a_door(graph, node - graph->nodes, fused && node[0]->ne[1] == 1);
        else record(node[0], NULL), wait_for_writes();
    }
    VK(EndCommandBuffer)(commands);
    VK(QueueSubmit)(queue, 1, INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), NULL);
    return VK(QueueWaitIdle)(queue);
}

bool allocate(struct buffer *buffer, size_t size) {
    VkBuffer handle;
    VkDeviceMemory memory = NULL;
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties kinds;
    if (VK(CreateBuffer)(device, INFO(BufferCreateInfo, BUFFER_CREATE_INFO,
        .size = size, .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT),
        NULL, &handle)) return false;
    VK(GetBufferMemoryRequirements)(device, handle, &needs);
    VK(GetPhysicalDeviceMemoryProperties)(card, &kinds);
    uint32_t visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    for (int local = 1; local >= 0; local--) for (uint32_t kind = 0; !memory && kind < kinds.memoryTypeCount; kind++) {
        uint32_t wanted = visible | local * VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
        if (!(needs.memoryTypeBits >> kind & 1) || (kinds.memoryTypes[kind].propertyFlags & wanted) != wanted) continue;
        if (VK(AllocateMemory)(device, INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, INFO(MemoryAllocateFlagsInfo,
            MEMORY_ALLOCATE_FLAGS_INFO, NULL, VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT), needs.size, kind), NULL, &memory)) {
            memory = NULL;
        }
    }
    if (!memory) return false;
    VK(BindBufferMemory)(device, handle, memory, 0);
    buffer->handle = handle, buffer->memory = memory;
    buffer->address = VK(GetBufferDeviceAddress)(device, INFO(BufferDeviceAddressInfo, BUFFER_DEVICE_ADDRESS_INFO,
        NULL, handle));
    return !VK(MapMemory)(device, memory, 0, size, 0, (void **) &buffer->data);
}

void release(struct buffer *buffer) {
    VK(DestroyBuffer)(device, buffer->handle, NULL);
    VK(FreeMemory)(device, buffer->memory, NULL);
}

static bool has_extension(const char *name) {
    static VkExtensionProperties offered[1024];
    uint32_t count = 1024;
    VK(EnumerateDeviceExtensionProperties)(card, NULL, &count, offered);
    while (count && strcmp(offered[count - 1].extensionName, name)) count--;
    return count;
}

struct backend *ggml_backend_vk_reg(void) {
    static struct backend backend = {"", allocate, release, compute, close_doors};
    const char *visible = getenv("GGML_VK_VISIBLE_DEVICES"), *naming = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    names_pipelines = getenv("GGML_VK_DEBUG_MARKERS"), fuses = !getenv("GGML_VK_DISABLE_FUSION");
    if (VK(CreateInstance)(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO,
        .pApplicationInfo = INFO(ApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3),
        .enabledExtensionCount = names_pipelines, .ppEnabledExtensionNames = &naming), NULL, &instance)) return NULL;

    VkPhysicalDevice cards[64];
    VkPhysicalDeviceProperties about;
    VkQueueFamilyProperties families[16];
    uint32_t count = 64, index = visible ? atoi(visible) : 0, family = 0;
    if (VK(EnumeratePhysicalDevices)(instance, &count, cards) < 0 || index >= count) return NULL;
    VK(GetPhysicalDeviceProperties)(card = cards[index], &about);
    strcpy(backend.name, about.deviceName);
    VK(GetPhysicalDeviceQueueFamilyProperties)(card, &(uint32_t) {16}, families);
    while (!(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;

    // As in ggml, every feature that the card has is on, which a bundle relies on.
    const char *matrices = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    const bool has_matrices = has_extension(matrices);
    void *of_matrices = INFO(PhysicalDeviceCooperativeMatrixFeaturesKHR, PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    void *newest = INFO(PhysicalDeviceVulkan13Features, PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, has_matrices ? of_matrices : NULL);
    VkPhysicalDeviceFeatures2 *features = INFO(PhysicalDeviceFeatures2, PHYSICAL_DEVICE_FEATURES_2,
        INFO(PhysicalDeviceVulkan11Features, PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, INFO(PhysicalDeviceVulkan12Features,
        PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, about.apiVersion >= VK_API_VERSION_1_3 ? newest : NULL)));
    VK(GetPhysicalDeviceFeatures2)(card, features);
    if (VK(CreateDevice)(card, INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, features, 0, 1,
        INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, NULL, 0, family, 1, &(float){1}),
        .enabledExtensionCount = has_matrices, .ppEnabledExtensionNames = &matrices), NULL, &device)) return NULL;
    VkCommandPool pool;
    VK(GetDeviceQueue)(device, family, 0, &queue);
    VK(CreateCommandPool)(device, INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
        NULL, VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family), NULL, &pool);
    VK(AllocateCommandBuffers)(device, INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool, .commandBufferCount = 1), &commands);
    VK(CreatePipelineLayout)(device, INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange) {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(struct operands)}), NULL, &layout);
    open_doors((struct opened) {instance, card, device, commands, has_matrices});
    return &backend;
}
