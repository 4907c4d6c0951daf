// Reads a bundle, and refuses one that is not as it was written.
#include "bundle.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <functional>
#include <memory>
#include <sstream>

namespace lab {
namespace {

constexpr char MANIFEST[] = "manifest.txt", FIRST_WORDS[] = "matmul-lab bundle ", VERSION[] = "1", LAST_WORD[] = "checksum ";
constexpr size_t LARGEST_FILE = size_t(1) << 28, LARGEST_CODEBOOK = 65536;  // the second is vkCmdUpdateBuffer's limit

using Read = std::function<std::string(const std::string &name)>;

Refusal damaged(const std::string &how) { return {LAB_DAMAGED, "the bundle is damaged: " + how + "; export it again"}; }

uint32_t crc32(std::string_view bytes) {
    static const auto table = [] {
        std::array<uint32_t, 256> entries{};
        for (uint32_t byte = 0; byte < 256; byte++) {
            entries[byte] = byte;
            for (int bit = 0; bit < 8; bit++) entries[byte] = entries[byte] >> 1 ^ (entries[byte] & 1) * 0xEDB88320u;
        }
        return entries;
    }();
    uint32_t crc = ~0u;
    for (const unsigned char byte : bytes) crc = table[(crc ^ byte) & 255] ^ crc >> 8;
    return ~crc;
}

class Line {
public:
    explicit Line(std::string_view text) : whole(text), rest(text) {}

    bool goes_on() const { return !rest.empty(); }
    std::string remainder() const { return std::string(rest); }

    std::string_view word() {
        require(goes_on());
        const std::string_view found = rest.substr(0, rest.find(' '));
        rest.remove_prefix(std::min(found.size() + 1, rest.size()));
        return found;
    }

    uint32_t number(std::string_view digits) const {
        uint32_t value = 0;
        const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
        require(error == std::errc() && end == digits.data() + digits.size());
        return value;
    }
    uint32_t number() { return number(word()); }

    void require(bool sound) const {
        if (!sound) throw damaged("its manifest has the line \"" + std::string(whole.substr(0, 60)) + "\"");
    }

private:
    std::string_view whole, rest;
};

class Reader {
public:
    Reader(lab_bundle &bundle, const Read &read) : bundle(bundle), read(read) {}

    void take(Line line) {
        const std::string_view kind = line.word();
        if (kind == "file") take_file(line);
        else if (kind == "pipeline") take_pipeline(line);
        else if (kind == "shape") take_shape(line);
        else if (kind == "plan") take_plan(line);
        else if (kind == "pass") take_pass(line);
        else bundle.header[std::string(kind)] = line.remainder();
    }

private:
    lab_bundle &bundle;
    const Read &read;
    Shape *shape = nullptr;
    Plan *plan = nullptr;

    void take_file(Line &line) {
        const std::string name(line.word());
        line.require(name.find_first_of("/\\:") == std::string::npos);
        const std::string bytes = read(name);
        if (crc32(bytes) != line.number() || bytes.empty() || bytes.size() % 4) throw damaged(name + " has changed");
        std::vector<uint32_t> &words = bundle.files[name] = std::vector<uint32_t>(bytes.size() / 4);
        std::memcpy(words.data(), bytes.data(), bytes.size());
    }

    void take_pipeline(Line &line) {
        Pipeline pipeline{std::string(line.word()), std::string(line.word()), line.number(), {}, {}};
        line.require(bundle.files.count(pipeline.file));
        while (line.goes_on()) {
            pipeline.ids.push_back(line.number());
            pipeline.constants.push_back(line.number());
        }
        bundle.pipelines.push_back(pipeline);
    }

    void take_shape(Line &line) {
        shape = &bundle.shapes[{std::string(line.word()), line.number(), line.number(), line.number(), line.number(),
                                line.number() != 0}];
        shape->matrix_bytes = line.number(), plan = nullptr;
        if (!line.goes_on()) return;
        const auto file = bundle.files.find(shape->codebook = line.word());
        line.require(file != bundle.files.end() && 4 * file->second.size() <= LARGEST_CODEBOOK);
    }

    void take_plan(Line &line) {
        line.require(shape);
        plan = &shape->plans[{line.number(), line.number()}];
        line.word();  // its path, which is for people
        *plan = {line.number(), line.number(), {}, {}, false};
        while (line.goes_on()) plan->scratch_bytes.push_back(line.number());
    }

    void take_pass(Line &line) {
        Pass pass{line.number(), line.number(), {line.number(), line.number()}, {}};
        line.require(plan && pass.pipeline < bundle.pipelines.size() && pass.stage < STAGES);
        uint32_t bytes = 0;
        while (line.goes_on()) {
            pass.arguments.push_back(argument(line));
            bytes += pass.arguments.back().source < Source::IDS_STRIDE ? 8 : 4;
            plan->reads_b_late |= pass.stage >= MATMUL_STAGE && pass.arguments.back().source == Source::B;
        }
        line.require(bytes > 0 && bytes <= PUSH_BYTES);
        plan->passes.push_back(pass);
    }

    Argument argument(Line &line) const {
        static const std::map<std::string_view, Source> named = {
            {"a", Source::A}, {"b", Source::B}, {"d", Source::D}, {"ids", Source::IDS}, {"codebook", Source::CODEBOOK},
            {"counters", Source::COUNTERS}, {"first_fused", Source::FIRST_FUSED}, {"second_fused", Source::SECOND_FUSED},
            {"gate", Source::GATE}, {"gate_a", Source::GATE_A}, {"norm", Source::NORM}, {"nothing", Source::NOTHING},
            {"epsilon", Source::EPSILON}, {"ids_stride", Source::IDS_STRIDE}};
        const std::string_view word = line.word();
        if (const auto found = named.find(word); found != named.end()) return {found->second, 0};
        if (word.substr(0, 1) != "@") return {Source::NUMBER, line.number(word)};
        const uint32_t index = line.number(word.substr(1));
        line.require(index < plan->scratch_bytes.size());
        return {Source::SCRATCH, index};
    }
};

// Gives the lines between the first and the last. Git or an editor may have changed their ends, or added a mark.
std::string verified(std::string text) {
    text.erase(std::remove(text.begin(), text.end(), '\r'), text.end());
    if (text.rfind("\xEF\xBB\xBF", 0) == 0) text.erase(0, 3);
    const size_t first_end = text.find('\n'), last_start = text.rfind(std::string("\n") + LAST_WORD) + 1;
    if (text.rfind(FIRST_WORDS, 0) != 0 || first_end == std::string::npos) throw damaged("its manifest is not one");
    const std::string version = text.substr(std::strlen(FIRST_WORDS), first_end - std::strlen(FIRST_WORDS));
    if (version != VERSION) {
        throw Refusal(LAB_OTHER_VERSION, "the bundle has format " + version.substr(0, 20) + ", and this runner reads " +
                                             VERSION + "; use the runner that came with it");
    }
    const std::string expected = LAST_WORD + std::to_string(crc32(std::string_view(text).substr(0, last_start)));
    if (!last_start || text.substr(last_start, text.find_last_not_of('\n') + 1 - last_start) != expected) {
        throw damaged("its manifest has changed, or is cut short");
    }
    return text.substr(first_end + 1, last_start - first_end - 1);
}

lab_bundle *loaded(const Read &read) {
    auto bundle = std::make_unique<lab_bundle>();
    Reader reader(*bundle, read);
    std::istringstream lines(verified(read(MANIFEST)));
    for (std::string text; std::getline(lines, text);) reader.take(Line(text));
    const auto stated = [&](const std::string &name) {
        if (!bundle->header.count(name)) throw damaged("its manifest does not state its " + name);
        return bundle->header[name].c_str();
    };
    const DeviceFeatures &features = bundle->features.ask_for(stated("features"));
    Line max_n(stated("max_n"));
    stated("subgroup_size");
    bundle->needs = {stated("device"), stated("driver"), stated("features"), stated("values"), features.chain(),
                     features.extensions.data(), uint32_t(features.extensions.size()), max_n.number()};
    bundle->layout = scratch_layout(*bundle);
    return bundle.release();
}

std::string file_in(const std::string &folder, const std::string &name) {
    std::ifstream file(folder + "/" + name, std::ios::binary | std::ios::ate);
    if (!file && name == MANIFEST) throw Refusal(LAB_DAMAGED, folder + " is no bundle: it has no " + MANIFEST + " to read");
    if (!file || size_t(file.tellg()) > LARGEST_FILE) throw damaged(name + " cannot be read");
    std::string bytes(file.tellg(), '\0');
    file.seekg(0).read(bytes.data(), bytes.size());
    return bytes;
}

}  // namespace
}  // namespace lab

const char *lab_reason(void) { return lab::last_reason.c_str(); }

lab_status lab_bundle_open(const char *folder, lab_bundle **bundle) {
    *bundle = nullptr;
    return lab::guarded([&] { *bundle = lab::loaded([&](const std::string &name) { return lab::file_in(folder, name); }); });
}

lab_status lab_bundle_from_memory(const lab_file *files, size_t count, lab_bundle **bundle) {
    const auto read = [&](const std::string &name) {
        const lab_file *file = std::find_if(files, files + count, [&](const lab_file &one) { return name == one.name; });
        if (file == files + count) throw lab::damaged(name + " is missing");
        return std::string(static_cast<const char *>(file->bytes), file->size);
    };
    *bundle = nullptr;
    return lab::guarded([&] { *bundle = lab::loaded(read); });
}

void lab_bundle_close(lab_bundle *bundle) { delete bundle; }

const lab_needs *lab_bundle_needs(const lab_bundle *bundle) { return &bundle->needs; }
