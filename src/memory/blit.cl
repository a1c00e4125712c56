// The runtime's own kernels. Each work-item moves 16 bytes of a row; a row's last one moves what is
// left. They use no built-in library and no hidden arguments. The structures match those in
// blit.rs.

typedef unsigned char uchar;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef uint __attribute__((ext_vector_type(4))) uint4;
typedef uint4 __attribute__((aligned(1))) unaligned_uint4;

typedef struct {
    ulong address, row_pitch, slice_pitch;
} Rows;

typedef struct {
    ulong row_bytes;
    uint group_width, group_height;
} Shape;

typedef struct {
    uint4 part[8];
} Pattern;

static ulong column(Shape shape) {
    uint first = __builtin_amdgcn_workgroup_id_x() * shape.group_width;
    return (ulong)(first + __builtin_amdgcn_workitem_id_x()) * 16;
}

static global uchar *row(Rows rows, Shape shape) {
    uint first = __builtin_amdgcn_workgroup_id_y() * shape.group_height;
    uint y = first + __builtin_amdgcn_workitem_id_y(), z = __builtin_amdgcn_workgroup_id_z();
    return (global uchar *)(rows.address + z * rows.slice_pitch + y * rows.row_pitch);
}

kernel void copy(Rows to, Shape shape, Rows from) {
    ulong x = column(shape);
    global uchar *target = row(to, shape) + x, *source = row(from, shape) + x;
    if (x + 16 <= shape.row_bytes) {
        *(global unaligned_uint4 *)target = *(global unaligned_uint4 *)source;
    } else {
#pragma nounroll
        for (uint i = 0; i < ((uint)shape.row_bytes & 15); i++)
            target[i] = source[i];
    }
}

static void put(global uchar *target, ulong x, Shape shape, uint4 value) {
    if (x + 16 <= shape.row_bytes) {
        *(global unaligned_uint4 *)(target + x) = value;
    } else {
#pragma nounroll
        for (uint i = 0; i < ((uint)shape.row_bytes & 15); i++)
            target[x + i] = value[i / 4] >> i % 4 * 8;
    }
}

kernel void fill(Rows to, Shape shape, Rows unused, Pattern pattern) {
    put(row(to, shape), column(shape), shape, pattern.part[0]);
}

// For patterns over 16 bytes. Selecting, not indexing, keeps the loads scalar: the pattern lies in
// host memory.
kernel void fill_wide(Rows to, Shape shape, Rows unused, Pattern pattern) {
    ulong x = column(shape);
    uint4 value = 0;
#pragma unroll
    for (uint i = 0; i < 8; i++)
        value |= pattern.part[i] & -(uint)(x / 16 % 8 == i);
    put(row(to, shape), x, shape, value);
}
