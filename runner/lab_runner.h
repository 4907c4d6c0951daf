// Runs a bundle of the Vulkan matmul lab's kernels inside any Vulkan program: D = B * A^T, with A in one of ggml's types.
//
// The runner owns pipelines and nothing else. It allocates no device memory, submits nothing and never waits.
// A bundle and a runner may be used by several threads at once. A scratch belongs to one stream of commands.
#ifndef LAB_RUNNER_H
#define LAB_RUNNER_H

#include <stddef.h>
#include <stdint.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lab_bundle lab_bundle;
typedef struct lab_runner lab_runner;

typedef enum lab_status {
    LAB_OK,
    LAB_NOT_MINE,  // no fault: the host multiplies it in its own way
    LAB_DAMAGED,
    LAB_OTHER_VERSION,
    LAB_OTHER_DEVICE,
    LAB_BAD_CALL,
    LAB_FAILED  // the driver did, or memory ran out
} lab_status;

// One line on why this thread's last call did not give LAB_OK.
const char *lab_reason(void);

typedef struct lab_file {
    const char *name;
    const void *bytes;
    size_t size;
} lab_file;

// Each reads and verifies the whole bundle, and keeps no pointer of the caller's.
lab_status lab_bundle_open(const char *folder, lab_bundle **bundle);
lab_status lab_bundle_from_memory(const lab_file *files, size_t count, lab_bundle **bundle);
void lab_bundle_close(lab_bundle *bundle);

typedef struct lab_needs {
    const char *device, *driver;
    const char *features;       // by their names in the specification, with spaces between
    const char *values;         // what A and B must keep to, in words. Nothing checks it
    const void *feature_chain;  // those features as the pNext of a VkDeviceCreateInfo
    const char *const *extensions;
    uint32_t extension_count;
    uint32_t max_n;
} lab_needs;

const lab_needs *lab_bundle_needs(const lab_bundle *bundle);

typedef struct lab_host {
    PFN_vkGetInstanceProcAddr find;
    VkInstance instance;  // made for Vulkan 1.3, or for the device's own version if that is less
    VkPhysicalDevice card;
    VkDevice device;
    VkPipelineCache cache;          // may be null
    const char *features_left_off;  // that the card has and the device was made without, with spaces between. May be null
} lab_host;

// The bundle must outlive the runner, and the runner must outlive the work that it has recorded.
lab_status lab_runner_create(const lab_bundle *bundle, const lab_host *host, lab_runner **runner);
void lab_runner_destroy(lab_runner *runner);

// Otherwise each pipeline is built when it is first recorded, which can take a second.
lab_status lab_build_pipelines(lab_runner *runner);

// Every matrix lies row after row with no gaps, and starts on a multiple of 16 bytes. B and D are f32.
// A's buffer goes on to a multiple of 16 bytes. Set what does not apply to zero.
typedef struct lab_matmul {
    const char *type;         // of A, as ggml spells it
    uint32_t m, n, k;
    VkDeviceAddress a, b, d;  // m x k, n x k and n x m
    uint32_t least_b_bits;    // 32 where B may lie beyond the range of f16, or 16 to keep it from being quantised

    // With experts, A is experts x m x k, D is n x used x m, and ids are n x used 32-bit integers.
    // An id of -1 gives a row of zeros.
    uint32_t experts, used;
    VkBool32 separate_b;  // B is n x used x k
    VkDeviceAddress ids;
    uint32_t ids_stride;  // from one token's ids to the next, if that is more than `used`

    // These are applied as D is written, for one token, or for up to 8 with experts. They need an alignment of 4.
    // A model's bundle takes addends for any n, in the matmuls that come before a residual.
    VkDeviceAddress addends[2];  // without experts: each is n x m, and may be D itself
    VkDeviceAddress biases;      // with experts: experts x m
    VkDeviceAddress scales;      // with experts: n x used, after the biases

    // A model's bundle can do SwiGLU in the matmuls before it, or else in the one after. Ask lab_offer for each n.
    VkDeviceAddress gate_a;  // it is like A, and D is multiplied by the SiLU of its product with B
    VkDeviceAddress gate;    // it is like B, which is multiplied by its SiLU

    // Likewise an RMS norm of each token of B, for q, k and v or for a gate and its partner.
    VkDeviceAddress norm;  // k weights
    float epsilon;
} lab_matmul;

// Gives LAB_OK or LAB_NOT_MINE.
lab_status lab_offer(const lab_bundle *bundle, const lab_matmul *matmul);

// Gives the size of A, or 0 if the bundle does not have that shape.
VkDeviceSize lab_a_bytes(const lab_bundle *bundle, const lab_matmul *matmul);

typedef struct lab_scratch {
    VkBuffer buffer;      // in the device's memory, with TRANSFER_DST and SHADER_DEVICE_ADDRESS among its usages
    VkDeviceSize offset;  // a multiple of 256
    VkDeviceSize size;
    VkDeviceAddress address;  // of that offset
    VkBool32 busy;            // the runner sets it, and then waits before its next use. Clear it after a barrier of your own
} lab_scratch;

// Gives the size with which any `at_once` matmuls run side by side. That for 1 is the least.
VkDeviceSize lab_scratch_bytes(const lab_bundle *bundle, uint32_t at_once);

// Writes the tables that the kernels read. It must run once, before anything else that uses this scratch.
lab_status lab_record_setup(lab_runner *runner, VkCommandBuffer commands, lab_scratch *scratch);

// Records matmuls of which none writes what another reads or writes. They overlap, and a B that they share is
// converted once. The host's barriers must come between these and whatever else touches their operands or D.
// It binds compute pipelines and sets push constants. Unless it gives LAB_OK, it has recorded nothing.
lab_status lab_record(lab_runner *runner, VkCommandBuffer commands, const lab_matmul *matmuls, uint32_t count,
                      lab_scratch *scratch);

#ifdef __cplusplus
}
#endif
#endif
