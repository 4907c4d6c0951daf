// Multiplies files by a bundle's kernels. A holds ggml's blocks, B and D hold f32, and IDS holds 32-bit integers.
//
//   lab-example BUNDLE TYPE M N K A B D [EXPERTS USED IDS]
//
// For brevity, all lies in one buffer that the host can see. A real program keeps it in the device's own memory.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lab_runner.h"

#define INFO(kind, type, ...) &(Vk##kind){.sType = VK_STRUCTURE_TYPE_##type, __VA_ARGS__}
#define VK(call) require((call) >= VK_SUCCESS, #call " failed")
#define LAB(call) require_ok(call)

enum { A, B, IDS, D, SCRATCH, PARTS };

static void require(int sound, const char *reason) {
    if (!sound) fprintf(stderr, "error: %s\n", reason), exit(1);
}
static void require_ok(lab_status status) { require(status == LAB_OK, lab_reason()); }

static FILE *opened(const char *name, const char *mode) {
    FILE *file = fopen(name, mode);
    if (!file) perror(name), exit(1);
    return file;
}

static lab_host open_device(const lab_needs *needs, uint32_t *family) {
    lab_host host = {.find = vkGetInstanceProcAddr};
    VK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO, .pApplicationInfo =
        INFO(ApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3)), NULL, &host.instance));
    VkPhysicalDevice cards[16];
    uint32_t count = 16;
    VK(vkEnumeratePhysicalDevices(host.instance, &count, cards));
    for (VkPhysicalDeviceProperties about; count-- && !host.card;) {
        vkGetPhysicalDeviceProperties(cards[count], &about);
        if (!strcmp(about.deviceName, needs->device)) host.card = cards[count];
    }
    if (!host.card) fprintf(stderr, "error: the bundle is for %s, which is not here\n", needs->device), exit(1);
    VkQueueFamilyProperties families[16];
    vkGetPhysicalDeviceQueueFamilyProperties(host.card, &(uint32_t){16}, families);
    for (*family = 0; !(families[*family].queueFlags & VK_QUEUE_COMPUTE_BIT);) ++*family;
    VK(vkCreateDevice(host.card, INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, .pNext = needs->feature_chain,
        .enabledExtensionCount = needs->extension_count, .ppEnabledExtensionNames = needs->extensions,
        .queueCreateInfoCount = 1, .pQueueCreateInfos = INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = *family, .queueCount = 1, .pQueuePriorities = &(float){1})), NULL, &host.device));
    return host;
}

static VkDeviceMemory allocate(const lab_host *host, VkDeviceSize size, VkBuffer *buffer) {
    VK(vkCreateBuffer(host->device, INFO(BufferCreateInfo, BUFFER_CREATE_INFO, .size = size, .usage =
        VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT), NULL, buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties kinds;
    vkGetBufferMemoryRequirements(host->device, *buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(host->card, &kinds);
    uint32_t kind = 0, visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    while (!(needs.memoryTypeBits >> kind & 1) || (kinds.memoryTypes[kind].propertyFlags & visible) != visible) kind++;
    VkDeviceMemory memory;
    VK(vkAllocateMemory(host->device, INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = kind, .pNext = INFO(MemoryAllocateFlagsInfo, MEMORY_ALLOCATE_FLAGS_INFO,
        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)), NULL, &memory));
    VK(vkBindBufferMemory(host->device, *buffer, memory, 0));
    return memory;
}

int main(int count, char **words) {
    require(count == 9 || count == 12, "give BUNDLE TYPE M N K A B D [EXPERTS USED IDS]");
    lab_bundle *bundle;
    LAB(lab_bundle_open(words[1], &bundle));
    lab_matmul matmul = {.type = words[2], .m = atoi(words[3]), .n = atoi(words[4]), .k = atoi(words[5])};
    if (count == 12) matmul.experts = atoi(words[9]), matmul.used = atoi(words[10]);
    const size_t d_rows = (size_t) matmul.n * (matmul.experts ? matmul.used : 1);

    FILE *inputs[] = {opened(words[6], "rb"), opened(words[7], "rb"), matmul.experts ? opened(words[11], "rb") : NULL};
    size_t sizes[PARTS] = {[D] = 4 * d_rows * matmul.m, [SCRATCH] = lab_scratch_bytes(bundle, 1)}, starts[PARTS + 1] = {0};
    for (int part = A; part < D && inputs[part]; part++) {
        fseek(inputs[part], 0, SEEK_END), sizes[part] = ftell(inputs[part]), rewind(inputs[part]);
    }
    for (int part = A; part < PARTS; part++) starts[part + 1] = starts[part] + (sizes[part] + 255) / 256 * 256;
    matmul.separate_b = matmul.experts && sizes[B] == 4 * d_rows * matmul.k;
    require(lab_a_bytes(bundle, &matmul) != 0, "the bundle does not have that shape");
    require(sizes[A] == lab_a_bytes(bundle, &matmul), "A's file has another size than that shape");
    require(matmul.separate_b || sizes[B] == (size_t) 4 * matmul.n * matmul.k, "B's file has another size than that shape");
    require(!matmul.experts || sizes[IDS] == 4 * d_rows, "the ids' file has another size than that shape");

    uint32_t family;
    lab_host host = open_device(lab_bundle_needs(bundle), &family);
    lab_runner *runner;
    LAB(lab_runner_create(bundle, &host, &runner));
    VkBuffer buffer;
    VkDeviceMemory memory = allocate(&host, starts[PARTS], &buffer);
    char *mapped;
    VK(vkMapMemory(host.device, memory, 0, VK_WHOLE_SIZE, 0, (void **) &mapped));
    for (int part = A; part < D && inputs[part]; part++) {
        require(fread(mapped + starts[part], 1, sizes[part], inputs[part]) == sizes[part], "an input cannot be read");
    }
    const VkDeviceAddress base = vkGetBufferDeviceAddress(host.device, INFO(BufferDeviceAddressInfo,
        BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer));
    matmul.a = base + starts[A], matmul.b = base + starts[B], matmul.ids = base + starts[IDS], matmul.d = base + starts[D];
    lab_scratch scratch = {.buffer = buffer, .offset = starts[SCRATCH], .size = sizes[SCRATCH], .address = base + starts[SCRATCH]};

    VkCommandPool pool;
    VkCommandBuffer commands;
    VK(vkCreateCommandPool(host.device, INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family), NULL, &pool));
    VK(vkAllocateCommandBuffers(host.device, INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool, .commandBufferCount = 1), &commands));
    VK(vkBeginCommandBuffer(commands, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO, .flags = 0)));
    LAB(lab_record_setup(runner, commands, &scratch));
    LAB(lab_record(runner, commands, &matmul, 1, &scratch));
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, INFO(MemoryBarrier,
        MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT, .dstAccessMask = VK_ACCESS_HOST_READ_BIT), 0, NULL, 0, NULL);
    VK(vkEndCommandBuffer(commands));
    VkQueue queue;
    vkGetDeviceQueue(host.device, family, 0, &queue);
    VK(vkQueueSubmit(queue, 1, INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), VK_NULL_HANDLE));
    VK(vkQueueWaitIdle(queue));

    FILE *out = opened(words[8], "wb");
    require(fwrite(mapped + starts[D], 1, sizes[D], out) == sizes[D] && !fclose(out), "D cannot be written");
    vkDestroyCommandPool(host.device, pool, NULL);
    vkDestroyBuffer(host.device, buffer, NULL);
    vkFreeMemory(host.device, memory, NULL);
    lab_runner_destroy(runner);
    vkDestroyDevice(host.device, NULL);
    vkDestroyInstance(host.instance, NULL);
    lab_bundle_close(bundle);
}
