// Writes the logits of a text's first tokens as f32, BATCH at a time: logits MODEL DEVICE TEXT TOKENS BATCH OUT
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "llama.h"

int main(int, char **words) {
    llama_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
    ggml_backend_load_all();
    const bool on_the_cpu = !strcmp(words[2], "CPU");
    ggml_backend_dev_t devices[] = {on_the_cpu ? nullptr : ggml_backend_dev_by_name(words[2]), nullptr};
    if (!on_the_cpu && !devices[0]) return fprintf(stderr, "there is no device %s\n", words[2]), 1;
    llama_model_params settings = llama_model_default_params();
    settings.devices = devices;
    llama_model *model = llama_model_load_from_file(words[1], settings);
    if (!model) return fprintf(stderr, "%s does not load\n", words[1]), 1;
    const llama_vocab *vocabulary = llama_model_get_vocab(model);
    const int count = atoi(words[4]), at_once = atoi(words[5]), length = strlen(words[3]);
    std::vector<llama_token> tokens(length + 2);
    if (llama_tokenize(vocabulary, words[3], length, tokens.data(), tokens.size(), true, false) < count) return 1;

    llama_context_params context_settings = llama_context_default_params();
    context_settings.n_ctx = 1024;
    llama_context *context = llama_init_from_model(model, context_settings);
    std::vector<int8_t> wanted(at_once, true);
    FILE *out = fopen(words[6], "wb");
    for (int first = 0; first + at_once <= count; first += at_once) {
        llama_batch batch = llama_batch_get_one(tokens.data() + first, at_once);
        batch.logits = wanted.data();
        if (llama_decode(context, batch)) return 1;
        fwrite(llama_get_logits(context), sizeof(float), size_t(at_once) * llama_vocab_n_tokens(vocabulary), out);
    }
    llama_free(context);
    llama_model_free(model);
    return fclose(out);
}
