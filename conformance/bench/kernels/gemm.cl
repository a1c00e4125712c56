// A matrix product as tuned BLAS libraries write it: vector loads, and a 4 by 4 block in each
// item's registers. `a` is transposed.
#define DEPTH 16

kernel __attribute__((reqd_work_group_size(8, 8, 1)))
void gemm(global float4 *restrict out, global const float4 *restrict a,
          global const float4 *restrict b) {
    local float4 a_panel[DEPTH][8], b_panel[DEPTH][8];
    int pitch = get_global_size(0), x = get_local_id(0), y = get_local_id(1);
    float4 block[4] = {0, 0, 0, 0};
    for (int start = 0; start < 4 * pitch; start += DEPTH) {
        for (int k = y; k < DEPTH; k += 8) {
            a_panel[k][x] = a[(start + k) * pitch + get_group_id(1) * 8 + x];
            b_panel[k][x] = b[(start + k) * pitch + get_group_id(0) * 8 + x];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            float4 rows = a_panel[k][y], columns = b_panel[k][x];
            block[0] += rows.x * columns;
            block[1] += rows.y * columns;
            block[2] += rows.z * columns;
            block[3] += rows.w * columns;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int row = 0; row < 4; row++)
        out[(get_global_id(1) * 4 + row) * pitch + get_global_id(0)] = block[row];
}
