// Wide loads from blocks that are not aligned.
//
// Most of ggml's blocks start on any even address, and a load costs about the same whatever its width.
// So a window loads the aligned 8 or 16 bytes around those that are wanted, and picks its words out later.
// It takes two bytes more than whole words, because then every one of its loads holds a wanted byte.
struct Window {
    uint words[12];
    uint slack;  // bytes before the first wanted one
};

// 10 bytes from an even offset.
Window load_short_window(uint offset) {
    const uvec2 address = advance(a_address, offset);
    Bytes8 pairs = Bytes8(ROUNDED_DOWN(address, 7u));
    const uvec4 loaded = uvec4(pairs.values[0], pairs.values[1]);
    return Window(uint[](loaded.x, loaded.y, loaded.z, loaded.w, 0, 0, 0, 0, 0, 0, 0, 0), address.x & 6);
}

// 18 or 34 bytes from an even offset.
Window load_window(uint offset, uint bytes) {
    const uvec2 address = advance(a_address, offset);
    Bytes16 quads = Bytes16(ROUNDED_DOWN(address, 15u));
    const uvec4 first = quads.values[0], second = quads.values[1];
    uvec4 third = uvec4(0);
    if (bytes > 18) third = quads.values[2];
    return Window(uint[](first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w,
                         third.x, third.y, third.z, third.w), address.x & 14);
}

// Registers cannot be indexed, so each bit of the slack chooses between two of them.
uint aligned_word(Window window, uint word) {
    const bool skip_two = (window.slack & 8) != 0, skip_one = (window.slack & 4) != 0;
    const uint even = mix(window.words[word], window.words[word + 2], skip_two);
    const uint odd = mix(window.words[word + 1], window.words[word + 3], skip_two);
    return mix(even, odd, skip_one);
}

// The four bytes that start at an even `byte` of the window.
uint word_at(Window window, uint byte) {
    const uint low = aligned_word(window, byte / 4), high = aligned_word(window, byte / 4 + 1);
    const uint straddling = low >> 16 | high << 16;
    const bool skip_half = (window.slack & 2) != 0;
    return byte % 4 == 0 ? mix(low, straddling, skip_half) : mix(straddling, high, skip_half);
}
