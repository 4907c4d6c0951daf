// What the backend's two halves know of each other.
#pragma once
#include <vulkan/vulkan.h>

#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

struct opened { VkInstance instance; VkPhysicalDevice card; VkDevice device; VkCommandBuffer commands; bool has_matrices; };

bool allocate(struct buffer *, size_t);
void release(struct buffer *);
void record(const struct ggml_tensor *node, const struct ggml_tensor *sum);
void wait_for_writes(void);

void open_doors(struct opened);
int pass_a_door(const struct ggml_cgraph *, int index, bool fused);  // gives the nodes after it that are done too
void close_doors(void);

#ifdef __cplusplus
}
#endif
