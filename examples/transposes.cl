// Three ways to transpose a square matrix, for `ochre run --profile`.

#define TILE 16
#define KERNEL kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))

KERNEL void naive(global int *out, global const int *in) {
    uint x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);
    int value = in[y * n + x];
    out[x * n + y] = value;
}

KERNEL void tiled(global int *out, global const int *in) {
    local int tile[TILE][TILE];
    uint x = get_local_id(0), y = get_local_id(1), n = get_global_size(0);
    uint left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    int value = tile[x][y];
    out[(left + y) * n + top + x] = value;
}

// The extra columns put the words of a column in different banks.
KERNEL void padded(global int *out, global const int *in) {
    local int tile[TILE][TILE + 2];
    uint x = get_local_id(0), y = get_local_id(1), n = get_global_size(0);
    uint left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    int value = tile[x][y];
    out[(left + y) * n + top + x] = value;
}
