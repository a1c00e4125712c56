//! Programs from source and from binaries: options, logs and queries.

use std::sync::mpsc::{Sender, channel};

use crate::support::*;

const VALUE: &str = "kernel void k(global int *p) { *p = VALUE; }";

#[test]
fn program_reports_its_source_options_and_kernels() {
    let rig = Rig::default();
    let source = format!("{VALUE}\n{INCREMENT}");
    let program = rig.source(&source);
    let built = |name| program.build_info(rig.device, name).unwrap();
    assert_eq!(built(CL_PROGRAM_BUILD_STATUS).value::<i32>(), CL_BUILD_NONE);
    assert_eq!(built(CL_PROGRAM_BINARY_TYPE).value::<u32>(), CL_PROGRAM_BINARY_TYPE_NONE);
    assert_eq!(program.info(CL_PROGRAM_BINARY_SIZES).unwrap().value::<usize>(), 0);
    refused(program.info(CL_PROGRAM_KERNEL_NAMES), CL_INVALID_PROGRAM_EXECUTABLE);
    refused(program.kernel("k"), CL_INVALID_PROGRAM_EXECUTABLE);

    program.build("-D VALUE=1").unwrap();
    assert_eq!(built(CL_PROGRAM_BUILD_STATUS).value::<i32>(), CL_BUILD_SUCCESS);
    assert_eq!(built(CL_PROGRAM_BINARY_TYPE).value::<u32>(), CL_PROGRAM_BINARY_TYPE_EXECUTABLE);
    assert_eq!(built(CL_PROGRAM_BUILD_OPTIONS).text(), "-D VALUE=1");
    assert_eq!(program.info(CL_PROGRAM_SOURCE).unwrap().text(), source);
    assert_eq!(program.info(CL_PROGRAM_CONTEXT).unwrap().handle(), rig.context.raw());
    assert_eq!(program.info(CL_PROGRAM_DEVICES).unwrap().handle(), rig.device.raw());
    assert_eq!(program.info(CL_PROGRAM_NUM_KERNELS).unwrap().value::<usize>(), 2);
    let names = program.info(CL_PROGRAM_KERNEL_NAMES).unwrap().text();
    assert!(["k;increment", "increment;k"].contains(&&*names), "{names}");
}

#[test]
fn source_is_joined_from_pieces_of_the_given_lengths() {
    let rig = Rig::default();
    let pieces = [c"kernel void k(global in?????", c"t *p) { *p = 4", c"2; }?????"]
        .map(|piece| piece.as_ptr());
    let (context, lengths) = (rig.context.raw(), [23, 0, 4]);
    let handle =
        create!(clCreateProgramWithSource(context, 3, pieces.as_ptr(), lengths.as_ptr())).unwrap();
    // SAFETY: the new reference is ours.
    let program = unsafe { Program::from_raw(handle) };
    program.build("").unwrap();
    assert_eq!(answer(&rig, &program), 42);
    refused(
        create!(clCreateProgramWithSource(context, 0, pieces.as_ptr(), null())),
        CL_INVALID_VALUE,
    );
    refused(
        create!(clCreateProgramWithSource(context, 2, [pieces[0], null()].as_ptr(), null())),
        CL_INVALID_VALUE,
    );
}

#[test]
fn source_as_editors_save_it_builds() {
    let rig = Rig::default();
    let source = b"\xef\xbb\xbf#define HERE \\\r\n __LINE__\r\n/* na\xefve */\r\n\
        kernel void k(global int *p) { *p = HERE; } //";
    assert_eq!(answer(&rig, &rig.program(source, "")), 4);
    assert_eq!(answer(&rig, &rig.program(format!("{VALUE}\0"), "-DVALUE=5")), 5);
    assert_eq!(rig.program("", "").kernels().unwrap(), []);
}

#[test]
fn log_points_at_the_faulty_line() {
    let rig = Rig::default();
    let log = failed_build(&rig, "kernel void k(global int *p) {\n  *p = unheard_of;\n}", "");
    assert!(log.contains(":2:8") && log.contains("error") && log.contains("unheard_of"), "{log}");
}

#[test]
fn undefined_function_fails_the_build_by_name() {
    let rig = Rig::default();
    let log = failed_build(
        &rig,
        "int nowhere(void); kernel void k(global int *p) { *p = nowhere(); }",
        "",
    );
    assert!(log.contains("nowhere"), "{log}");
    assert_eq!(answer(&rig, &rig.program(VALUE, "-DVALUE=6")), 6);
}

#[test]
fn warnings_are_logged_hidden_or_fatal() {
    let rig = Rig::default();
    let source = format!("#warning mind the gap\n{INCREMENT}");
    for _from_the_cache_too in 0..2 {
        assert!(rig.program(&source, "").log(rig.device).contains("mind the gap"));
    }
    assert!(!rig.program(&source, "-w").log(rig.device).contains("mind the gap"));
    assert!(failed_build(&rig, &source, "-Werror").contains("mind the gap"));
}

#[test]
fn standard_options_are_accepted_and_others_refused() {
    let rig = Rig::default();
    let standard = "-cl-single-precision-constant -cl-denorms-are-zero -cl-mad-enable \
        -cl-no-signed-zeros -cl-unsafe-math-optimizations -cl-finite-math-only \
        -cl-fast-relaxed-math -cl-strict-aliasing \
        -cl-kernel-arg-info -cl-uniform-work-group-size -g\t-cl-std=CL1.1\n";
    assert_eq!(
        answer(&rig, &rig.program(VALUE, &format!("{standard} -DVALUE=__FAST_RELAXED_MATH__"))),
        1
    );
    assert_eq!(
        answer(&rig, &rig.program(VALUE, "-cl-opt-disable -D VALUE=__OPENCL_C_VERSION__")),
        120
    );
    for options in ["-no-such-option", "-DVALUE=1 -I", "-create-library"] {
        refused(rig.source(VALUE).build(options), CL_INVALID_BUILD_OPTIONS);
    }
}

#[test]
fn quoted_include_paths_keep_their_spaces() {
    let rig = Rig::default();
    let root = tempfile::tempdir().unwrap();
    for (value, name) in (1..).zip(["one", "one two", "x -w -D y", "three   spaces", "naïve $HOME"])
    {
        let folder = root.path().join(name);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("value.h"), format!("#define VALUE {value}")).unwrap();
        let program = rig.program(
            format!("#include <value.h>\n{VALUE}"),
            &format!("-I \"{}\"", folder.display()),
        );
        assert_eq!(answer(&rig, &program), value, "{name}");
    }
}

#[test]
fn program_is_rebuilt_only_while_it_has_no_kernels() {
    let rig = Rig::default();
    let program = rig.program(VALUE, "-DVALUE=1");
    let kernel = program.kernel("k").unwrap();
    refused(program.build("-DVALUE=2"), CL_INVALID_OPERATION);
    assert_eq!(rig.output::<i32, 1>(&kernel, 1, 1), [1]);
    drop(kernel);
    refused(program.build("-DVALUE=)"), CL_BUILD_PROGRAM_FAILURE);
    refused(program.kernel("k"), CL_INVALID_PROGRAM_EXECUTABLE);
    program.build("-DVALUE=3").unwrap();
    assert_eq!(answer(&rig, &program), 3);
}

#[test]
fn build_callback_runs_after_success_and_after_failure() {
    extern "C" fn notify(program: cl_program, sender: *mut std::ffi::c_void) {
        // SAFETY: the test leaks a boxed sender for this one call.
        let sender = unsafe { Box::from_raw(sender.cast::<Sender<bool>>()) };
        let mut count = 0;
        sender
            .send(call!(clCreateKernelsInProgram(program, 0, null_mut(), &mut count)).is_ok())
            .unwrap();
    }
    let rig = Rig::default();
    for (source, builds) in [(INCREMENT, true), ("?", false)] {
        let program = rig.source(source);
        let (sender, built) = channel::<bool>();
        let sender = Box::into_raw(Box::new(sender)).cast();
        let result = call!(clBuildProgram(program.raw(), 0, null(), null(), Some(notify), sender));
        assert!(result.is_ok() || !builds);
        assert_eq!(received(&built), builds);
        refused(
            call!(clBuildProgram(program.raw(), 0, null(), null(), None, program.raw())),
            CL_INVALID_VALUE,
        );
        refused(
            call!(clBuildProgram(program.raw(), 1, null(), null(), None, null_mut())),
            CL_INVALID_VALUE,
        );
    }
}

#[test]
fn binary_runs_in_another_process_with_its_constants_and_local_memory() {
    in_child(|| {
        let rig = Rig::default();
        let binary = std::fs::read(std::env::var_os("BINARY").unwrap()).unwrap();
        let program = Program::from_binary(&rig.context, rig.device, &binary).unwrap();
        program.build("").unwrap();
        assert_eq!(program.binaries().unwrap(), [binary]);
        let buffer = rig.zeros::<i32>(4);
        rig.launch(
            &program.kernel("k").unwrap(),
            &[&buffer, &Local(16)],
            Range::new([4]).local([4]),
        );
        assert_eq!(rig.download::<i32>(&buffer), [3008, 2006, 1004, 2]);
    });
    let source = "constant int evens[] = {2, 4, 6, 8};
        kernel void k(global int *out, local int *thousands) {
            local int units[4];
            int me = get_local_id(0);
            units[me] = evens[me], thousands[me] = me * 1000;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[me] = units[3 - me] + thousands[3 - me];
        }";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &Rig::default().program(source, "").binaries().unwrap()[0]).unwrap();
    Child::default().env("BINARY", file.path()).env("OCHRE_CACHE_DIR", "off").run();
}

#[test]
fn damaged_binaries_are_refused() {
    let rig = Rig::default();
    let object = rig.source(INCREMENT);
    object.compile("", &[]).unwrap();
    let load = |binary: &[u8]| Program::from_binary(&rig.context, rig.device, binary);
    let mut random = fastrand::Rng::with_seed(10);
    for program in [rig.program(INCREMENT, ""), object] {
        let binary = program.binaries().unwrap().remove(0);
        load(&binary).unwrap();
        for length in [1, 4, 63, 64, binary.len() / 3, binary.len() - 1] {
            refused(load(&binary[..length]), CL_INVALID_BINARY);
        }
        for _ in 0..300 {
            let mut damaged = binary.clone();
            let place = random.usize(..binary.len());
            damaged[place] ^= 1 << random.u8(..8);
            assert_eq!(
                load(&damaged).err(),
                Some(Error(CL_INVALID_BINARY)),
                "a flipped bit in byte {place}"
            );
        }
    }
    refused(load(&random_bytes(4096, 11)), CL_INVALID_BINARY);
    refused(load(&[]), CL_INVALID_VALUE);
}

#[test]
fn compiler_comes_back_after_being_unloaded() {
    let rig = Rig::default();
    call!(clUnloadPlatformCompiler(Platform::first().raw())).unwrap();
    assert_eq!(answer(&rig, &rig.program(VALUE, "-DVALUE=7")), 7);
}
