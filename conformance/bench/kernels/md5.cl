// MD5 of four-byte candidates, unrolled as password recovery tools do it. Keeps one word of each
// digest.
constant uint shifts[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};

kernel void md5(global uint *out, constant uint *sines) {
    uint words[16] = {get_global_id(0), 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 32, 0};
    uint a = 0x67452301, b = 0xefcdab89, c = 0x98badcfe, d = 0x10325476;
#pragma unroll
    for (int i = 0; i < 64; i++) {
        uint mixed = i < 16 ? bitselect(d, c, b) : i < 32 ? bitselect(c, b, d) :
            i < 48 ? b ^ c ^ d : c ^ (b | ~d);
        uint word = words[(i < 16 ? i : i < 32 ? 5 * i + 1 : i < 48 ? 3 * i + 5 : 7 * i) % 16];
        uint next = b + rotate(a + mixed + sines[i] + word, shifts[i / 16][i % 4]);
        a = d, d = c, c = b, b = next;
    }
    out[get_global_id(0)] = a + 0x67452301;
}
