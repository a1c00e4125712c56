//! Pipes, from OpenCL C and from SPIR-V.

use ochre_conformance::spirv::Producer;

use crate::spirv::built;
use crate::support::*;

/// Each pair of kernels moves one number for each work-item, in another way.
const WAYS: &str = "
#define ID (int)get_global_id(0)
kernel void put_single(write_only pipe int p, int base) { int v = base + ID; write_pipe(p, &v); }
kernel void get_single(read_only pipe int p, global int *out) { read_pipe(p, out + ID); }
#define RESERVED(way, count, index)                                            \\
    kernel void put_##way(write_only pipe int p, int base) {                   \\
        int v = base + ID;                                                     \\
        reserve_id_t id = way##reserve_write_pipe(p, count);                   \\
        if (!is_valid_reserve_id(id)) return;                                  \\
        write_pipe(p, id, index, &v);                                          \\
        way##commit_write_pipe(p, id);                                         \\
    }                                                                          \\
    kernel void get_##way(read_only pipe int p, global int *out) {             \\
        reserve_id_t id = way##reserve_read_pipe(p, count);                    \\
        if (!is_valid_reserve_id(id)) return;                                  \\
        read_pipe(p, id, index, out + ID);                                     \\
        way##commit_read_pipe(p, id);                                          \\
    }
RESERVED(, 1, 0)
RESERVED(work_group_, get_local_size(0), get_local_id(0))
RESERVED(sub_group_, get_sub_group_size(), get_sub_group_local_id())
kernel void count(read_only pipe int p, global uint *out) {
    out[0] = get_pipe_num_packets(p), out[1] = get_pipe_max_packets(p);
}";

fn moves_every_packet_once(rig: &Rig, program: &Program) {
    const ITEMS: usize = 640;
    // The packets wrap around the end at another place each time.
    let pipe = Buffer::pipe(&rig.context, 4, 701).unwrap();
    let (out, counts) = (rig.zeros::<i32>(ITEMS), rig.zeros::<u32>(2));
    let range = || Range::new([ITEMS]).local([128]);
    for (base, way) in (0..).step_by(1000).zip(["single", "", "work_group_", "sub_group_"]) {
        rig.launch(&program.kernel(&format!("put_{way}")).unwrap(), &[&pipe, &base], range());
        rig.launch(&program.kernel("count").unwrap(), &[&pipe, &counts], 1);
        assert_eq!(rig.download::<u32>(&counts), [ITEMS as u32, 701], "{way}");
        rig.launch(&program.kernel(&format!("get_{way}")).unwrap(), &[&pipe, &out], range());
        let mut moved = rig.download::<i32>(&out);
        if way == "work_group_" {
            assert!(moved.chunks(128).all(|group| group.windows(2).all(|it| it[1] == it[0] + 1)));
        }
        moved.sort_unstable();
        same(&moved, &Vec::from_iter(base..base + ITEMS as i32));
    }
}

#[test]
fn every_way_moves_each_packet_once() {
    let rig = Rig::default();
    for options in ["-cl-std=CL2.0", "-cl-std=CL3.0", "-cl-std=CL2.0 -cl-opt-disable"] {
        moves_every_packet_once(&rig, &rig.program(WAYS, options));
    }
}

#[test]
fn spirv_has_them_too() {
    let rig = Rig::default();
    let il = Producer::Translator.compile(WAYS, "-cl-std=CL2.0").unwrap();
    moves_every_packet_once(&rig, &built(&rig, Program::from_il(&rig.context, &il).unwrap()));
}

#[test]
fn a_full_or_empty_pipe_refuses_exactly_what_does_not_fit() {
    let rig = Rig::default();
    let program = rig.program(
        "typedef struct { char tag; long4 values; } Packet;
        kernel void put(write_only pipe Packet p, global int *done) {
            Packet packet = {7, (long4)get_global_id(0)};
            if (write_pipe(p, &packet) == 0) atomic_inc(done);
        }
        kernel void get(read_only pipe Packet p, global int *done) {
            Packet packet;
            if (read_pipe(p, &packet) == 0 && packet.tag == 7 && packet.values.x == packet.values.w)
                atomic_inc(done + 1);
        }
        kernel void stray(write_only pipe Packet p, global int *done) {
            Packet packet;
            done[2] = write_pipe(p, reserve_write_pipe(p, 2), 2, &packet);
            done[3] = write_pipe(p, CLK_NULL_RESERVE_ID, 0, &packet);
        }",
        "-cl-std=CL2.0",
    );
    // The second pipe's packets are too small for these kernels.
    for (packet_size, moved) in [(64, 45), (4, 0)] {
        let (pipe, done) =
            (Buffer::pipe(&rig.context, packet_size, 45).unwrap(), rig.zeros::<i32>(4));
        for (name, items) in [("put", 300), ("get", 300), ("stray", 1)] {
            rig.launch(&program.kernel(name).unwrap(), &[&pipe, &done], items);
        }
        assert_eq!(rig.download::<i32>(&done), [moved, moved, -1, -1]);
    }
}

#[test]
fn a_pipe_is_no_buffer() {
    let rig = Rig::default();
    refused(Buffer::pipe(&rig.context, 0, 4), CL_INVALID_PIPE_SIZE);
    refused(Buffer::pipe(&rig.context, 4, 0), CL_INVALID_PIPE_SIZE);
    refused(Buffer::pipe(&rig.context, 1 << 20, u32::MAX), CL_MEM_OBJECT_ALLOCATION_FAILURE);
    let (pipe, buffer) = (Buffer::pipe(&rig.context, 4, 4).unwrap(), rig.zeros::<i32>(100));
    refused(rig.queue.enqueue().copy((&buffer, 0), (&pipe, 0), 4), CL_INVALID_MEM_OBJECT);
    refused(pipe.sub_buffer(0, 0, 4), CL_INVALID_MEM_OBJECT);
    let kernel = rig.program(WAYS, "-cl-std=CL2.0").kernel("get_single").unwrap();
    refused(kernel.set(0, &buffer), CL_INVALID_MEM_OBJECT);
    refused(kernel.set(1, &pipe), CL_INVALID_MEM_OBJECT);
    rig.message_with("takes a pipe");
}
