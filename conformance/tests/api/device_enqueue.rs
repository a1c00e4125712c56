//! Kernels that enqueue blocks.

use ochre_conformance::spirv::Producer;

use crate::spirv::built;
use crate::support::*;

const PRELUDE: &str = "
#define ONE get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(1)
#define APPEND(digit) ^{ out[0] = out[0] * 10 + digit; }
";

fn default_queue(rig: &Rig, size: u64) -> Queue {
    let flags = CL_QUEUE_ON_DEVICE_DEFAULT | CL_QUEUE_PROFILING_ENABLE;
    Queue::on_device(&rig.context, rig.device, flags, size).unwrap()
}

fn kernel(rig: &Rig, body: &str, options: &str) -> Kernel {
    let source = format!("{PRELUDE} kernel void k(global int *out) {{ {body} }}");
    rig.kernel_with(source, &format!("-cl-std=CL2.0 {options}"))
}

const TREE: &str = "
void grow(global int *counts, int depth) {
    atomic_inc(counts + depth);
    if (depth < 5)
        enqueue_kernel(get_default_queue(), 1, ndrange_1D(3), ^{ grow(counts, depth + 1); });
}
kernel void k(global int *counts) { grow(counts, 0); }";

#[test]
fn the_next_command_waits_for_all_descendants() {
    let rig = Rig::default();
    let _queue = default_queue(&rig, 1 << 16);
    for options in ["-cl-std=CL2.0", "-cl-std=CL3.0 -g", "-cl-std=CL2.0 -cl-opt-disable"] {
        let counts = rig.output::<i32, 1>(&rig.kernel_with(TREE, options), 6, 2);
        assert_eq!(counts, [2, 6, 18, 54, 162, 486], "{options}");
    }
}

#[test]
fn blocks_survive_linking_storing_and_replays() {
    let rig = Rig::default();
    let _queue = default_queue(&rig, 1 << 16);
    let other = "kernel void other(global int *p) {
        enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{ p[0] = -1; }); }";
    let objects = [other, TREE].map(|source| rig.source(source));
    objects.iter().for_each(|object| object.compile("-cl-std=CL2.0", &[]).unwrap());
    let linked = Program::link(&rig.context, "", &[&objects[0], &objects[1]]).unwrap();
    let stored = Program::from_binary(&rig.context, rig.device, &linked.binaries().unwrap()[0]);
    let program = built(&rig, stored.unwrap());
    assert_eq!(program.kernels().unwrap().len(), 2);

    let (kernel, counts) = (program.kernel("k").unwrap(), rig.zeros::<i32>(6));
    kernel.set(0, &counts).unwrap();
    let commands = CommandBuffer::new(&rig.queue).unwrap();
    commands.launch(&[], &kernel, 1).unwrap();
    commands.finalize().unwrap();
    (0..2).for_each(|_| commands.replay(rig.queue.enqueue()).unwrap());
    assert_eq!(rig.download::<i32>(&counts), [2, 6, 18, 54, 162, 486]);
}

/// The first child's event waits for that child's own child.
const EVENTS: &str = "
    clk_event_t gate = create_user_event(), first, marker;
    enqueue_kernel(ONE, 1, &gate, &first, ^{
        out[0] = out[0] * 10 + 2;
        enqueue_kernel(ONE, APPEND(3));
    });
    enqueue_marker(get_default_queue(), 1, &first, &marker);
    enqueue_kernel(ONE, 1, &marker, NULL, APPEND(4));
    enqueue_kernel(ONE, ^{
        out[0] = 1;
        set_user_event_status(gate, CL_COMPLETE);
        release_event(gate);
    });
    release_event(first), release_event(marker);";

const SHAPES: &str = "
    float4 wide = (float4)(1, 2, 3, out[0] + 4);
    char narrow = 5;
    size_t offset[] = {10, 20}, size[] = {7, 3}, group[] = {4, 2};
    void (^block)(local void *, local void *) = ^(local void *a, local void *b) {
        ((local char *)a)[get_local_linear_id()] = narrow;
        ((local float4 *)b)[get_local_linear_id()] = wide;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_add(out + 1, *(local char *)a * (int)((local float4 *)b)->w);
        atomic_max(out + 2, get_global_id(0) * 100 + get_global_id(1));
    };
    enqueue_kernel(get_default_queue(), 0, ndrange_2D(offset, size, group), block, 8u, 128u);
    out[3] = get_kernel_work_group_size(block);";

#[test]
fn events_ranges_and_captures_work_from_source_and_spirv() {
    let rig = Rig::default();
    let _queue = default_queue(&rig, 1 << 16);
    for (body, expected) in [(EVENTS, [1234, 0, 0, 0]), (SHAPES, [0, 21 * 20, 1622, 256])] {
        assert_eq!(rig.output::<i32, 1>(&kernel(&rig, body, ""), 4, 1), expected);
        let source = format!("{PRELUDE} kernel void k(global int *out) {{ {body} }}");
        let il = Producer::Translator.compile(&source, "-cl-std=CL2.0").unwrap();
        let program = built(&rig, Program::from_il(&rig.context, &il).unwrap());
        assert_eq!(rig.output::<i32, 1>(&program.kernel("k").unwrap(), 4, 1), expected);
    }
}

#[test]
fn a_child_can_use_its_parents_images_pipes_and_queues() {
    let rig = Rig::default();
    let kernel = rig.kernel_with(
        "kernel void k(read_only image2d_t image, write_only pipe int to, read_only pipe int from,
                       queue_t queue, global int *out) {
            out[1] = queue != CLK_NULL_QUEUE && get_default_queue() == CLK_NULL_QUEUE;
            enqueue_kernel(queue, 0, ndrange_1D(1), ^{
                int pixel = read_imagei(image, (int2)(1, 0)).x;
                write_pipe(to, &pixel);
                enqueue_kernel(queue, 0, ndrange_1D(1), ^{ read_pipe(from, out); });
            });
        }",
        "-cl-std=CL2.0",
    );
    let format = (CL_R, CL_SIGNED_INT32);
    let image = Buffer::image_2d(&rig.context, 0, format, [2, 1], &[5, 42]).unwrap();
    let queue = Queue::on_device(&rig.context, rig.device, 0, 4096).unwrap();
    let (pipe, out) = (Buffer::pipe(&rig.context, 4, 1).unwrap(), rig.zeros::<i32>(2));
    rig.launch(&kernel, &[&image, &pipe, &pipe, &queue, &out], 1);
    assert_eq!(rig.download::<i32>(&out), [42, 1]);
    refused(kernel.set(3, &rig.queue), CL_INVALID_DEVICE_QUEUE);
    refused(queue.enqueue().marker(), CL_INVALID_COMMAND_QUEUE);
}

#[test]
fn failures_have_their_own_codes_only_with_debugging() {
    const BODY: &str = "
        out[1] = enqueue_kernel(get_default_queue(), 0, ndrange_1D(4096, 4096), APPEND(9));
        out[2] = enqueue_kernel(ONE, ^(local void *p) {}, 0u);
        clk_event_t none = CLK_NULL_EVENT;
        out[3] = enqueue_kernel(ONE, 1, &none, NULL, APPEND(9));
        queue_t no_queue = CLK_NULL_QUEUE;
        out[4] = enqueue_kernel(no_queue, 0, ndrange_1D(1), APPEND(9));
        while ((out[5] = enqueue_kernel(ONE, ^{ atomic_inc(out); })) == CLK_SUCCESS) out[6]++;";
    let rig = Rig::default();
    let _queue = default_queue(&rig, 2048);
    for (options, codes) in [("", [-101; 5]), ("-g", [-160, -51, -57, -102, -161])] {
        let out = rig.output::<i32, 1>(&kernel(&rig, BODY, options), 7, 1);
        assert_eq!(out[1..6], codes);
        assert!(out[6] > 10 && out[0] == out[6], "each accepted child runs: {out:?}");
    }
}

#[test]
fn a_long_chain_needs_only_a_small_queue_and_few_events() {
    let rig = Rig::default();
    let _queue = default_queue(&rig, 256);
    let source = "void advance(global int *out) {
            for (int i = 0; i < 10; i++) {
                clk_event_t event = create_user_event();
                out[1] += !is_valid_event(event);
                release_event(event);
            }
            if (++out[0] < 1000)
                enqueue_kernel(get_default_queue(), 1, ndrange_1D(1), ^{ advance(out); });
        }
        kernel void k(global int *out) { advance(out); }";
    let kernel = rig.kernel_with(source, "-cl-std=CL2.0");
    assert_eq!(rig.output::<i32, 1>(&kernel, 2, 1), [1000, 0]);
}

#[test]
fn an_event_that_fails_or_never_ends_fails_the_parent() {
    for (ending, status, message) in [
        ("set_user_event_status(gate, -3);", CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, None),
        ("", CL_INVALID_OPERATION, Some("nothing will ever complete")),
    ] {
        let rig = Rig::default();
        let _queue = default_queue(&rig, 4096);
        let body = format!(
            "clk_event_t gate = create_user_event();
            enqueue_kernel(ONE, 1, &gate, NULL, APPEND(9)); {ending}"
        );
        let (kernel, out, gate) = (kernel(&rig, &body, ""), rig.zeros::<i32>(1), rig.gate());
        kernel.set(0, &out).unwrap();
        let parent = rig.queue.after(&[&gate]).launch(&kernel, 1).unwrap();
        gate.complete();
        assert!(parent.wait().is_err());
        assert_eq!((parent.status(), rig.download::<i32>(&out)), (status, vec![0]));
        message.map(|message| rig.message_with(message));
    }
}

#[test]
fn profiling_tells_a_kernels_end_from_its_childrens() {
    let rig = Rig::default();
    let _queue = default_queue(&rig, 4096);
    let body = "clk_event_t child;
        enqueue_kernel(ONE, 0, NULL, &child, ^{ enqueue_kernel(ONE, ^{ out[4] = 1; }); });
        capture_event_profiling_info(child, CLK_PROFILING_COMMAND_EXEC_TIME, out);
        release_event(child);";
    let (kernel, out) = (kernel(&rig, body, ""), rig.zeros::<u64>(3));
    kernel.set(0, &out).unwrap();
    for queue in [rig.new_queue(CL_QUEUE_PROFILING_ENABLE), rig.queue.clone()] {
        rig.queue.enqueue().write(&out, 0, &[0u64; 3]).unwrap();
        let parent = queue.after(&[]).launch(&kernel, 1).unwrap();
        parent.wait().unwrap();
        let child = rig.download::<u64>(&out);
        assert!(0 < child[0] && child[0] < child[1] && child[2] == 1, "{child:?}");
        let time = |name| parent.profiling_info(name).map(|time| time.value::<u64>());
        if let Ok(end) = time(CL_PROFILING_COMMAND_END) {
            assert!(end + child[0] < time(CL_PROFILING_COMMAND_COMPLETE).unwrap());
        }
    }
}

#[test]
fn a_child_prints() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        let _queue = default_queue(&rig, 4096);
        let body = r#"int n = 7; enqueue_kernel(ONE, ^{ printf("child %d\n", n); });"#;
        rig.output::<i32, 1>(&kernel(&rig, body, ""), 1, 1);
    });
    assert!(output.stdout.contains("child 7\n"), "{}", output.stdout);
}

#[test]
fn a_device_has_one_default_queue() {
    let rig = Rig::default();
    let default = || rig.queue.info(CL_QUEUE_DEVICE_DEFAULT).unwrap().handle();
    assert!(default().is_null());
    let first = default_queue(&rig, 4096);
    assert_eq!((default_queue(&rig, 8192).raw(), default()), (first.raw(), first.raw()));
    let second = Queue::on_device(&rig.context, rig.device, 0, 4096).unwrap();
    let set = |queue: &Queue| {
        call!(clSetDefaultDeviceCommandQueue(rig.context.raw(), rig.device.raw(), queue.raw()))
    };
    refused(set(&rig.queue), CL_INVALID_COMMAND_QUEUE);
    set(&second).unwrap();
    assert_eq!(default(), second.raw());
    drop(second);
    assert!(default().is_null());
    refused(Queue::on_device(&rig.context, rig.device, 0, 1 << 30), CL_INVALID_VALUE);
}
