// One step of a lattice Boltzmann simulation, with 19 velocities, in a periodic cube.
#define SIDE 32
#define CELLS (SIDE * SIDE * SIDE)

constant int velocities[19][3] = {
    {0, 0, 0},  {1, 0, 0},  {-1, 0, 0},  {0, 1, 0},  {0, -1, 0},  {0, 0, 1},  {0, 0, -1},
    {1, 1, 0},  {-1, 1, 0}, {-1, -1, 0}, {1, -1, 0}, {1, 0, 1},   {-1, 0, 1}, {-1, 0, -1},
    {1, 0, -1}, {0, 1, 1},  {0, -1, 1},  {0, 1, -1}, {0, -1, -1},
};

static float3 velocity(int i) {
    return (float3)(velocities[i][0], velocities[i][1], velocities[i][2]);
}

static float equilibrium(int i, float density, float3 flow) {
    float weight = i == 0 ? 1 / 3.0f : i < 7 ? 1 / 18.0f : 1 / 36.0f;
    float along = dot(velocity(i), flow);
    return weight * density * (1 + 3 * along + 4.5f * along * along - 1.5f * dot(flow, flow));
}

// Starts a flow along X, whose speed varies along Y.
kernel void start(global float *cells, global const float *speeds) {
    int cell = get_global_id(0);
    for (int i = 0; i < 19; i++)
        cells[i * CELLS + cell] = equilibrium(i, 1, (float3)(speeds[cell], 0, 0));
}

kernel void advance(global float *after, global const float *before, global float *speeds,
                    float relaxation) {
    int cell = get_global_id(0), x = cell % SIDE, y = cell / SIDE % SIDE, z = cell / SIDE / SIDE;
    float arrived[19], density = 0;
    float3 flow = 0;
#pragma unroll
    for (int i = 0; i < 19; i++) {
        int3 from = (int3)(x - velocities[i][0], y - velocities[i][1], z - velocities[i][2]);
        from = (from + SIDE) % SIDE;
        arrived[i] = before[i * CELLS + (from.z * SIDE + from.y) * SIDE + from.x];
        density += arrived[i];
        flow += arrived[i] * velocity(i);
    }
    flow /= density;
#pragma unroll
    for (int i = 0; i < 19; i++)
        after[i * CELLS + cell] = mix(arrived[i], equilibrium(i, density, flow), relaxation);
    speeds[cell] = flow.x;
}
