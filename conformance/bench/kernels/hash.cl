// Integer multiplies, shifts and rotations, with no memory traffic.
kernel void hash(global uint *out) {
    uint h = get_global_id(0);
    for (uint round = 0; round < 32; round++) {
        h = (h ^ h >> 15) * 0x2c1b3c6du + round;
        h = rotate(h, 7u) ^ h << 3;
    }
    out[get_global_id(0)] = h;
}
