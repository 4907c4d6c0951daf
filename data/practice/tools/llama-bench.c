// Times one q8_0 matmul for each test, and prints a line of JSON as llama-bench does. It never opens the model.
#include "ggml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void run_test(struct backend *backend, int prompt, int generated, int repetitions) {
    static struct ggml_cgraph graph;
    struct context *context = ggml_init((struct context_settings) {0});
    struct ggml_tensor *a = ggml_new_tensor_3d(context, Q8_0, 256, 128, 1);
    struct ggml_tensor *d = ggml_mul_mat(context, a, ggml_new_tensor_3d(context, F32, 256, prompt ? prompt : 1, 1));
    ggml_backend_alloc_ctx_tensors(context, backend);
    for (graph.n_nodes = 0; graph.n_nodes < (prompt ? 1 : generated % MOST_NODES);) graph.nodes[graph.n_nodes++] = d;
    backend->compute(&graph);
    printf("{\"build_commit\": \"unknown\", \"gpu_info\": \"%s\", \"backends\": \"Vulkan\", "
           "\"model_type\": \"practice\", \"n_prompt\": %d, \"n_gen\": %d, \"samples_ns\": [", backend->name, prompt, generated);
    double total_ns = 0;
    for (int done = 0; done < repetitions; done++) {
        double started = now_ns();
        backend->compute(&graph);
        double ns = now_ns() - started;
        total_ns += ns;
        printf("%s%.0f", done ? ", " : "", ns);
    }
    printf("], \"avg_ns\": %.0f, \"avg_ts\": %f}\n", total_ns / repetitions, 1e9 * (prompt + generated) * repetitions / total_ns);
}

static char *value_of(char **words, const char *flag, char *usual) {
    for (; words[0] && words[1]; words++) if (!strcmp(words[0], flag)) return words[1];
    return strdup(usual);
}

int main(int count, char **words) {
    struct backend *backend = ggml_backend_vk_reg();
    if (!backend) return fputs("no Vulkan device\n", stderr), 1;
    int repetitions = atoi(value_of(words, "-r", "5"));
    for (char *n = strtok(value_of(words, "-p", "512"), ","); n; n = strtok(NULL, ",")) {
        if (atoi(n)) run_test(backend, atoi(n), 0, repetitions);
    }
    for (char *n = strtok(value_of(words, "-n", "128"), ","); n; n = strtok(NULL, ",")) {
        if (atoi(n)) run_test(backend, 0, atoi(n), repetitions);
    }
    ggml_backend_free(backend);
}
