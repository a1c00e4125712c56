//! Ranges with more groups in Y or Z than one dispatch can have on gfx12.

use ochre_conformance::spirv::Producer;

use crate::support::*;

const MANY: usize = 70_000;

/// Each work-item writes what it is told about dimension `D`.
const REPORT: &str = "
    __attribute__((noinline)) uint group(void) { return get_group_id(D); }
    kernel void k(global uint8 *out) {
        size_t position = get_global_id(D) - get_global_offset(D);
        out[position] += (uint8)(get_global_id(D), get_global_size(D), group(), get_num_groups(D),
                                 get_local_id(D), get_local_size(D), get_global_linear_id(), 1);
    }";

/// Returns what the body prints, or `None` under AMD's HSA runtime, whose oldest lacks gfx12.
fn on_gfx12(body: impl FnOnce(&Rig)) -> Option<String> {
    in_child(|| body(&Rig::default()));
    (!child::under_rocr()).then(|| Child::default().gpus("gfx1201").run().stdout)
}

/// `value` in one dimension, and `others` in the rest.
fn along(axis: usize, value: usize, others: usize) -> [usize; 3] {
    std::array::from_fn(|each| if each == axis { value } else { others })
}

#[track_caller]
fn check_report(rig: &Rig, program: &Program, axis: usize, size: usize, local: usize) {
    let out = rig.zeros::<[u32; 8]>(size);
    let range = Range::new(along(axis, size, 1)).local(along(axis, local, 1));
    rig.launch(&program.kernel("k").unwrap(), &[&out], range.offset(along(axis, 9, 0)));
    let expected = |item: usize| {
        let (group, groups) = (item / local, size.div_ceil(local));
        let own_size = local.min(size - group * local);
        [item + 9, size, group, groups, item % local, own_size, item, 1].map(|value| value as u32)
    };
    same(&rig.download::<[u32; 8]>(&out), &(0..size).map(expected).collect::<Vec<_>>());
}

#[test]
fn every_piece_sees_the_whole_range() {
    on_gfx12(|rig| {
        let build = |options| rig.program(REPORT, &format!("-cl-std=CL3.0 {options}"));
        check_report(rig, &build("-DD=1 -cl-uniform-work-group-size"), 1, MANY, 1);
        check_report(rig, &build("-DD=2 -cl-opt-disable"), 2, 2 * MANY + 1, 2);
        // The last piece is only a partial group.
        check_report(rig, &build("-DD=1"), 1, 3 * 65_535 + 2, 3);

        let il = Producer::Clang.compile(REPORT, "-cl-std=CL2.0 -DD=1").unwrap();
        let program = Program::from_il(&rig.context, &il).unwrap();
        program.build("").unwrap();
        check_report(rig, &program, 1, MANY, 1);
    });
}

#[test]
fn every_piece_prints_and_sees_the_whole_packet() {
    let printed = on_gfx12(|rig| {
        let source = r#"kernel void k() {
            uint y = __builtin_amdgcn_workgroup_id_y();
            if (y % 66000 == 1) printf("%u of %u\n", y, __builtin_amdgcn_grid_size_y());
        }"#;
        rig.launch(&rig.kernel(source), &[], Range::new([1, MANY]).local([1, 1]));
        rig.queue.finish().unwrap();
    });
    if let Some(printed) = printed {
        let mut lines: Vec<_> = printed.lines().collect();
        lines.sort();
        assert_eq!(lines, ["1 of 70000", "66001 of 70000"]);
    }
}

#[test]
fn a_command_buffer_replays_every_piece() {
    on_gfx12(|rig| {
        let kernel = rig.kernel("kernel void k(global uint *p) { p[get_group_id(1)] += 1; }");
        let counts = rig.zeros::<u32>(MANY);
        kernel.set(0, &counts).unwrap();
        let commands = CommandBuffer::new(&rig.queue).unwrap();
        commands.launch(&[], &kernel, 1).unwrap();
        commands.launch_groups(&[], &kernel, [1, MANY], [1, 1]).unwrap();
        commands.finalize().unwrap();
        for _ in 0..2 {
            commands.replay(rig.queue.enqueue()).unwrap();
        }
        same(&rig.download::<u32>(&counts), &[&[4][..], &[2; MANY - 1]].concat());
    });
}

#[test]
fn machine_code_from_elsewhere_is_refused_and_its_ir_is_split() {
    on_gfx12(|rig| {
        let source = "kernel void k(global uint *p) { p[__builtin_amdgcn_workgroup_id_y()] = 1; }";
        let out = rig.zeros::<u32>(MANY);
        let launch = |flags, rows| {
            let binary = stock_clang("gfx1201", source, flags);
            let program = Program::from_binary(&rig.context, rig.device, &binary).unwrap();
            program.build("").unwrap();
            let kernel = program.kernel("k").unwrap();
            kernel.set(0, &out).unwrap();
            rig.queue.enqueue().launch(&kernel, Range::new([1, rows]).local([1, 1]))
        };
        for flags in ["-O2 -c", "-O2 -S"] {
            refused(launch(flags, 65_536), CL_INVALID_GLOBAL_WORK_SIZE);
        }
        rig.message_with("more than 65535 groups in Y or Z");
        launch("-O2 -c", 65_535).unwrap();
        launch("-O2 -c -emit-llvm", MANY).unwrap();
        same(&rig.download::<u32>(&out), &[1; MANY]);
    });
}
