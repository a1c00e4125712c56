//! Program binaries that earlier releases wrote still load, link and run. `stored/README.md` says
//! how they were made.

use std::path::PathBuf;

use crate::image_commands::{RGBA8, describe, new_image, read};
use crate::support::*;

const KERNELS: &str = include_str!("stored/kernels.cl");
const LIBRARY: &str = include_str!("stored/library.cl");

struct Stored {
    release: &'static str,
    gpu: &'static str,
    executable: &'static [u8],
    object: &'static [u8],
    library: &'static [u8],
}

macro_rules! stored {
    ($release:literal, $gpu:literal) => {
        Stored {
            release: $release,
            gpu: $gpu,
            executable: include_bytes!(concat!("stored/", $release, "/", $gpu, "/executable.bin")),
            object: include_bytes!(concat!("stored/", $release, "/", $gpu, "/object.bin")),
            library: include_bytes!(concat!("stored/", $release, "/", $gpu, "/library.bin")),
        }
    };
}

const STORED: &[Stored] = &[stored!("189f670", "gfx1030"), stored!("189f670", "gfx906")];

fn compile(rig: &Rig, source: &str) -> Program {
    let object = rig.source(source);
    assert_eq!(object.compile("-cl-std=CL3.0", &[]), Ok(()), "{}", object.log(rig.device));
    object
}

#[track_caller]
fn link(rig: &Rig, options: &str, inputs: &[&Program]) -> Program {
    Program::link(&rig.context, options, inputs)
        .unwrap_or_else(|error| panic!("linking: {error} {:?}", rig.messages()))
}

#[track_caller]
fn load(rig: &Rig, binary: &[u8], expected_type: cl_program_binary_type) -> Program {
    let program = Program::from_binary(&rig.context, rig.device, binary)
        .unwrap_or_else(|error| panic!("loading: {error} {:?}", rig.messages()));
    let binary_type = program.build_info(rig.device, CL_PROGRAM_BINARY_TYPE).unwrap();
    assert_eq!(binary_type.value::<u32>(), expected_type);
    program
}

fn check_arguments(rig: &Rig, program: &Program) {
    let weights = [2, 3, 5, 7];
    let record = Value([3, 1 << 40, u64::from(4f32.to_bits()) << 32]);
    let out = rig.zeros::<[i64; 4]>(8);
    rig.launch(
        &program.kernel("arguments").unwrap(),
        &[&out, &rig.upload::<i32>(&weights), &Local(16), &-1i8, &record],
        Range::new([8]).local([4]).offset([20]),
    );
    let expected = |item: usize| {
        let [own, mirrored] = [item, item ^ 3].map(|item| i64::from(weights[item % 4]));
        [(3 + (1 << 40) + 4) * mirrored, 20 + (item ^ 3) as i64, own * own - 1, 1208]
    };
    assert_eq!(rig.download::<[i64; 4]>(&out), std::array::from_fn::<_, 8, _>(expected));
}

fn check_variable(rig: &Rig, program: &Program) {
    let kernel = program.kernel("variable").unwrap();
    for expected in [105, 110] {
        assert_eq!(rig.output::<i32, 1>(&kernel, 1, 1), [expected]);
    }
}

fn check_images(rig: &Rig, program: &Program) {
    const RED: u32 = 0x0000_00ff;
    const GREEN: u32 = 0x0000_ff00;
    const OPAQUE_BLUE: u32 = 0xffff_0000;
    let image =
        |kind, size, pixels: &[u32]| new_image(rig, 0, &RGBA8, &describe(kind, size), pixels);
    let plane = image(CL_MEM_OBJECT_IMAGE2D, [2, 2, 1], &[RED, GREEN, 0, 0]).unwrap();
    let layers = image(CL_MEM_OBJECT_IMAGE2D_ARRAY, [1, 2, 3], &[0, 0, 0, OPAQUE_BLUE, 0, 0]);
    let target = image(CL_MEM_OBJECT_IMAGE2D, [2, 2, 1], &[0; 4]).unwrap();
    let linear =
        create!(clCreateSampler(rig.context.raw(), CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_LINEAR))
            .unwrap();
    let out = rig.zeros::<[f32; 4]>(4);
    let layers = layers.unwrap();
    let kernel = program.kernel("images").unwrap();
    rig.launch(&kernel, &[&out, &plane, &Value(linear.addr()), &layers, &target], 1);
    assert_eq!(
        rig.download::<[f32; 4]>(&out),
        [[0.5, 0.5, 0.0, 0.0], [0.0; 4], [0.0, 0.0, 1.0, 1.0], [2.0, 3.0, 1.0, 1.0]]
    );
    assert_eq!(read(rig, &target, [0; 3], [2, 2, 1]).unwrap(), [0, 0, 0, 0xff33_00ff]);
    call!(clReleaseSampler(linear)).unwrap();
}

/// For each set of stored binaries, makes an executable on its GPU and checks all its kernels.
fn check_each(make_executable: fn(&Rig, &Stored) -> Program) {
    in_child(|| {
        let index: usize = std::env::var("STORED_INDEX").unwrap().parse().unwrap();
        let rig = Rig::default();
        let program = make_executable(&rig, &STORED[index]);
        check_arguments(&rig, &program);
        check_variable(&rig, &program);
        check_images(&rig, &program);
        rig.launch(&program.kernel("print").unwrap(), &[&41], 1);
        rig.queue.finish().unwrap();
    });
    for (index, stored) in STORED.iter().enumerate() {
        println!("written by {} for {}", stored.release, stored.gpu);
        let child = Child::default().gpus(stored.gpu).env("OCHRE_CACHE_DIR", "off");
        let output = child.env("STORED_INDEX", index.to_string()).run();
        assert_eq!(output.stdout, "kernel: 41 1.5,-2.0 text\nlibrary: 0x2a\n");
    }
}

#[test]
fn executable_runs() {
    check_each(|rig, stored| {
        let program = load(rig, stored.executable, CL_PROGRAM_BINARY_TYPE_EXECUTABLE);
        program.build("").unwrap();
        program
    });
}

#[test]
fn object_links_with_its_library() {
    check_each(|rig, stored| {
        let object = load(rig, stored.object, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
        let library = load(rig, stored.library, CL_PROGRAM_BINARY_TYPE_LIBRARY);
        link(rig, "", &[&object, &library])
    });
}

#[test]
fn object_links_with_newly_compiled_code() {
    check_each(|rig, stored| {
        let object = load(rig, stored.object, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
        link(rig, "", &[&object, &compile(rig, LIBRARY)])
    });
}

#[test]
fn library_links_with_newly_compiled_code() {
    check_each(|rig, stored| {
        let library = load(rig, stored.library, CL_PROGRAM_BINARY_TYPE_LIBRARY);
        link(rig, "", &[&compile(rig, KERNELS), &library])
    });
}

#[test]
#[ignore = "writes a new set of binaries into the folder that STORE_IN names"]
fn write() {
    let folder = PathBuf::from(std::env::var_os("STORE_IN").expect("STORE_IN names a folder"));
    std::fs::create_dir_all(&folder).unwrap();
    let rig = Rig::default();
    let object = compile(&rig, KERNELS);
    let library = link(&rig, "-create-library", &[&compile(&rig, LIBRARY)]);
    let executable = link(&rig, "", &[&object, &library]);
    for (name, program) in [("object", object), ("library", library), ("executable", executable)] {
        let binary = program.binaries().unwrap().remove(0);
        std::fs::write(folder.join(name).with_extension("bin"), binary).unwrap();
    }
}
