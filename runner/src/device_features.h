// Turns the names of features into what vkCreateDevice takes.
#pragma once
#include <cstddef>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "refusal.h"

namespace lab {

class DeviceFeatures {
public:
    std::vector<const char *> extensions;

    DeviceFeatures &ask_for(const std::string &names) {
        std::istringstream words(names);
        for (std::string name; words >> name;) {
            const Place place = place_of(name);
            const auto [link, is_new] = links.try_emplace(place.structure, Link{place.structure, head, {}});
            if (is_new) head = &link->second;
            if (is_new && place.extension) extensions.push_back(place.extension);
            link->second.flags[place.index] = VK_TRUE;
        }
        return *this;
    }

    const void *chain() const { return head; }

private:
    // Every structure of features is this, with fewer flags.
    struct Link { uint32_t structure; void *next; VkBool32 flags[64]; };
    struct Place { uint32_t structure; size_t index; const char *extension = nullptr; };

    std::map<uint32_t, Link> links;
    void *head = nullptr;

    static Place place_of(const std::string &name) {
#define LAB_PLACE(kind, type, field, ...) \
    {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##kind, (offsetof(VkPhysicalDevice##type, field) - offsetof(Link, flags)) / 4, __VA_ARGS__}
#define LAB_OF_1_2(field) {#field, LAB_PLACE(VULKAN_1_2_FEATURES, Vulkan12Features, field, nullptr)}
#define LAB_OF_SIZES(field) {#field, LAB_PLACE(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures, field, nullptr)}
        // These two are given by number, since the headers of Debian 12 and Ubuntu 22.04 lack them.
        constexpr uint32_t KHR_MATRIX = 1000506000, NV_MATRIX = 1000593000;
        const char *nv_matrix = "VK_NV_cooperative_matrix2";
        static const std::map<std::string, Place> places = {
            {"shaderInt16", LAB_PLACE(FEATURES_2, Features2, features.shaderInt16, nullptr)},
            {"shaderInt64", LAB_PLACE(FEATURES_2, Features2, features.shaderInt64, nullptr)},
            {"storageBuffer16BitAccess", LAB_PLACE(VULKAN_1_1_FEATURES, Vulkan11Features, storageBuffer16BitAccess, nullptr)},
            LAB_OF_1_2(bufferDeviceAddress), LAB_OF_1_2(storageBuffer8BitAccess), LAB_OF_1_2(shaderInt8),
            LAB_OF_1_2(shaderFloat16), LAB_OF_1_2(vulkanMemoryModel),
            LAB_OF_SIZES(subgroupSizeControl), LAB_OF_SIZES(computeFullSubgroups),
            {"maintenance4", LAB_PLACE(MAINTENANCE_4_FEATURES, Maintenance4Features, maintenance4, nullptr)},
            {"shaderIntegerDotProduct", LAB_PLACE(SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures,
                                                  shaderIntegerDotProduct, "VK_KHR_shader_integer_dot_product")},
            {"cooperativeMatrix", {KHR_MATRIX, 0, "VK_KHR_cooperative_matrix"}},
            {"cooperativeMatrixWorkgroupScope", {NV_MATRIX, 0, nv_matrix}},
            {"cooperativeMatrixFlexibleDimensions", {NV_MATRIX, 1, nv_matrix}},
            {"cooperativeMatrixPerElementOperations", {NV_MATRIX, 4, nv_matrix}},
            {"cooperativeMatrixTensorAddressing", {NV_MATRIX, 5, nv_matrix}},
            {"cooperativeMatrixBlockLoads", {NV_MATRIX, 6, nv_matrix}}};
#undef LAB_OF_SIZES
#undef LAB_OF_1_2
#undef LAB_PLACE
        const auto found = places.find(name);
        if (found != places.end()) return found->second;
        throw Refusal(LAB_OTHER_VERSION, "this runner does not know the feature " + name + "; use the one that came with the bundle");
    }
};

}  // namespace lab
