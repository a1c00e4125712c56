//! A kernel's `printf`, seen from outside the process.

use crate::support::*;

#[test]
fn conversions_flags_and_vectors_are_formatted() {
    let lines = [
        (
            r#""%d %i %u %o %#X|%+5d|%-5d|%05d", -1, 2, 3u, 8, 255, 4, 5, 6"#,
            "-1 2 3 10 0XFF|   +4|5    |00006",
        ),
        (
            r#""%ld %lx %hhd %hu", -1L << 40, 1UL << 63, 200, 65537"#,
            "-1099511627776 8000000000000000 -56 1",
        ),
        (
            r#""%f %.2e %g %.1F %a", 1.5f, 12345.0, 0.0001f, INFINITY, 0.5"#,
            "1.500000 1.23e+04 0.0001 INF 0x1p-1",
        ),
        (
            r#""50%% <%s> <%5s> <%.2s> %c: a\\b", "", "xy", "abc", 'q'"#,
            r"50% <> <   xy> <ab> q: a\b",
        ),
        (r#""%v2hld %#v3hhx", (int2)(1, -2), (uchar3)(1, 2, 255)"#, "1,-2 0x1,0x2,0xff"),
        (r#""%.1v4hlf %.1v2lf", (float4)(1, 2, 3, -4), (double2)0.5"#, "1.0,2.0,3.0,-4.0 0.5,0.5"),
        (r#""%v8hd", (short8)(1, 2, 3, 4, 5, 6, 7, -8)"#, "1,2,3,4,5,6,7,-8"),
        (r#""%s", get_global_id(0) ? "others" : "first""#, "first"),
    ];
    let output = isolated(&[], || {
        let rig = Rig::default();
        let calls: String = lines
            .iter()
            .map(|(call, _)| format!("*p |= printf({call}); printf(\"\\n\");\n"))
            .collect();
        assert_eq!(
            answer(&rig, &rig.program(format!("kernel void k(global int *p) {{ {calls} }}"), "")),
            0
        );
    });
    assert_eq!(output.stdout.lines().collect::<Vec<_>>(), lines.map(|(_, printed)| printed));
}

#[test]
fn output_appears_once_by_the_time_its_launch_completes() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(r#"kernel void k(int round) { printf("device %d\n", round); }"#);
        for round in [0, 2] {
            rig.launch(&kernel, &[&round], 1);
            kernel.set(0, &(round + 1)).unwrap();
            rig.queue.after(&[]).launch(&kernel, 1).unwrap().wait().unwrap();
            println!("host");
        }
    });
    assert_eq!(output.stdout, "device 0\ndevice 1\nhost\ndevice 2\ndevice 3\nhost\n");
}

#[test]
fn every_work_item_prints_a_whole_line() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        rig.launch(
            &rig.kernel(r#"kernel void k() { printf("%lu\n", get_global_id(0)); }"#),
            &[],
            3000,
        );
        rig.queue.finish().unwrap();
    });
    let mut items: Vec<u32> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    items.sort_unstable();
    same(&items, &(0..3000).collect::<Vec<_>>());
}

#[test]
fn calls_that_overflow_the_buffer_fail_and_print_nothing() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(
            r#"kernel void k(global uint *p) {
                if (!printf("%v16ld\n", (long16)7)) atomic_inc(p);
            }"#,
        );
        let items = rig.device.info(CL_DEVICE_PRINTF_BUFFER_SIZE).unwrap().value::<usize>() / 100;
        let printed = rig.output::<u32, 1>(&kernel, 1, items)[0];
        assert!((1..items as u32).contains(&printed));
        println!("{printed}");
    });
    let mut lines: Vec<_> = output.stdout.lines().collect();
    let printed = lines.pop().unwrap().parse().unwrap();
    same(&lines, &vec![&*["7"; 16].join(","); printed]);
}
