//! C++ for OpenCL.

use crate::spirv::built;
use crate::support::*;

const STANDARDS: [&str; 2] = ["-cl-std=CLC++", "-cl-std=CLC++2021"];

#[test]
fn each_version_can_be_chosen() {
    let rig = Rig::default();
    assert!(rig.device.has_extension("cl_ext_cxx_for_opencl"));
    let reported = rig.device.info(CL_DEVICE_CXX_FOR_OPENCL_NUMERIC_VERSION_EXT).unwrap();
    assert_eq!(reported.value::<u32>(), 1 << 22);
    let source = "kernel void k(global int *out) { *out = __OPENCL_CPP_VERSION__; }";
    for (name, version) in [("CLC++", 100), ("CLC++1.0", 100), ("clc++2021", 202100)] {
        assert_eq!(answer(&rig, &rig.program(source, &format!("-cl-std={name}"))), version);
    }
    refused(rig.source(source).build("-cl-std=CLC++3"), CL_INVALID_BUILD_OPTIONS);
    assert!(failed_build(&rig, source, "-cl-std=CLC++ -cl-std=CL2.0").contains("undeclared"));
}

#[test]
fn classes_templates_and_lambdas_work_with_the_built_ins() {
    let source = "
        struct Pair { float x, y; };
        Pair sqrt(Pair pair) { return {sqrt(pair.x), sqrt(pair.y)}; }
        template <typename T> T max(T a, T b, T c) { return max(a, ::max(b, c)); }
        namespace parts {
            template <typename T, int N> struct Sum {
                union { T items[N]; uint3 first; };
                T total() const { T all = 0; for (const T &item : items) all += item; return all; }
                static Sum from(T start) {
                    Sum sum;
                    for (T &item : sum.items) item = start++;
                    return sum;
                }
            };
            bool is_at(int n, private int *place) { return &n == place; }
        }
        struct Tally {
            int &count;
            Tally(int &count) : count(count) {}
            ~Tally() { count += 1000; }
        };
        kernel void k(global int *out) {
            int zero = *out, result = 0;
            auto add = [&](int more) { Tally tally(result); result += more; };
            add(parts::Sum<uint, 4>::from(zero + 1).total());
            add(sqrt(Pair{zero + 4.0f, 400}).y + max(zero, 300, 200));
            *out = result + parts::is_at(zero, &zero) + work_group_reduce_add(zero);
        }";
    let rig = Rig::default();
    for standard in STANDARDS {
        for level in ["", "-cl-opt-disable -g"] {
            assert_eq!(answer(&rig, &rig.program(source, &format!("{standard} {level}"))), 2330);
        }
    }
}

#[test]
fn global_objects_are_constructed_once_for_each_build() {
    let counter = "struct Counter {
        int next;
        Counter(int start) : next(start + get_global_size(0)) {}
        ~Counter() { next = 0; }
    };";
    let first = format!("{counter} Counter tens(9); int ten() {{ return tens.next; }}");
    let second = format!(
        "{counter} Counter ones(2); int ten();
        kernel void k(global int *out) {{ *out = ten() + ones.next++; }}"
    );
    let rig = Rig::default();
    for standard in STANDARDS {
        let objects = [&first, &second].map(|source| rig.source(source));
        for object in &objects {
            object.compile(standard, &[]).unwrap();
        }
        let linked = Program::link(&rig.context, "", &objects.each_ref()).unwrap();
        let binary = &linked.binaries().unwrap()[0];
        let loaded = built(&rig, Program::from_binary(&rig.context, rig.device, binary).unwrap());
        for program in [&linked, &loaded] {
            assert_eq!(program.info(CL_PROGRAM_KERNEL_NAMES).unwrap().text(), "k");
            assert_eq!([answer(&rig, program), answer(&rig, program)], [13, 14]);
        }
        assert_eq!(answer(&rig, &built(&rig, loaded)), 13);
    }
}
