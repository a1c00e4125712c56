//! A GPU on a test bench: loads code objects, maps buffers and runs dispatches.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use bytemuck::Pod;
use object::{Object, ObjectSegment, ObjectSymbol};
use ochre_hsa_abi::kernel_descriptor_t;

use crate::host::Storage;
use crate::ir::Terminator;
use crate::{
    Budget, Dispatch, Fault, GROUP_APERTURE, Launch, Mapping, PRIVATE_APERTURE, Processor,
    Progress, ShaderCore, Worker,
};

/// One processor of each kind, and a wave size.
pub const FAMILIES: [(&str, usize); 8] = [
    ("gfx1030", 32),
    ("gfx1030", 64),
    ("gfx803", 64),
    ("gfx906", 64),
    ("gfx90a", 64),
    ("gfx942", 64),
    ("gfx1100", 32),
    ("gfx1201", 32),
];

/// What kernels in OpenCL C get in place of a library.
const PRELUDE: &str = "
typedef unsigned char uchar; typedef unsigned short ushort;
    typedef unsigned uint; typedef unsigned long ulong;
typedef uint uint4 __attribute__((ext_vector_type(4)));
typedef uint uint16 __attribute__((ext_vector_type(16)));
#define LID __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define GID (GROUP * 64 + LID)
#define BARRIER (__builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"), \
        __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\"))
";

pub struct CodeObject {
    bytes: Vec<u8>,
    pub processor: &'static Processor,
}

impl CodeObject {
    fn build(processor: &str, lanes: usize, options: &[&str], source: &str) -> Self {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut clang = Command::new("clang-22")
            .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-w", &format!("-mcpu={processor}")])
            .args((lanes == 64).then_some("-mwavefrontsize64"))
            .args(options)
            .args(["-", "-o"])
            .arg(output.path())
            .stdin(Stdio::piped())
            .spawn()
            .expect("the tests need clang-22");
        clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(clang.wait().unwrap().success(), "this does not build:\n{source}");
        Self {
            bytes: std::fs::read(output.path()).unwrap(),
            processor: Processor::named(processor).unwrap(),
        }
    }

    pub fn compile(processor: &str, lanes: usize, options: &[&str], source: &str) -> Self {
        let options = [
            &[
                "-x",
                "cl",
                "-cl-std=CL2.0",
                "-cl-no-stdinc",
                "-O2",
                "-Xclang",
                "-fdenormal-fp-math-f32=ieee",
            ],
            options,
        ]
        .concat();
        Self::build(processor, lanes, &options, &format!("{PRELUDE}{source}"))
    }

    /// Makes a kernel `k0`, `k1`... of each body. It starts with its arguments' address in s[0:1],
    /// its work-group's id in s2 and its work-item's in v0.
    pub fn assemble(processor: &str, lanes: usize, bodies: &[String]) -> Self {
        let true16 = if processor.starts_with("gfx11") { "+real-true16" } else { "-real-true16" };
        let accumulators = Processor::named(processor)
            .unwrap()
            .unifies_accumulators()
            .then_some(".amdhsa_accum_offset 256");
        let (accumulators, registers) =
            accumulators.map_or(("", 256), |directive| (directive, 512));
        let kernel = |(number, body): (usize, &String)| {
            let body = body.replace(';', "\n");
            format!(
                ".text
                .globl k{number}
                .protected k{number}
                .p2align 8
                k{number}:
                {body}
                s_endpgm
                .rodata
                .p2align 6
                .amdhsa_kernel k{number}
                .amdhsa_user_sgpr_kernarg_segment_ptr 1
                .amdhsa_next_free_vgpr {registers}
                {accumulators}
                .amdhsa_next_free_sgpr 64
                .amdhsa_group_segment_fixed_size 4096
                .amdhsa_float_denorm_mode_32 3
                .end_amdhsa_kernel\n"
            )
        };
        Self::build(
            processor,
            lanes,
            &["-x", "assembler", "-Xclangas", "-target-feature", "-Xclangas", true16],
            &bodies.iter().enumerate().map(kernel).collect::<String>(),
        )
    }
}

pub struct Bench<'a> {
    pub core: ShaderCore,
    pub strict: bool,
    /// Whether kernels are compiled before they run. If not, they never are.
    pub compiles: bool,
    code: object::File<'a>,
    code_address: u64,
    next_address: u64,
}

impl<'a> Bench<'a> {
    pub fn new(code: &'a CodeObject) -> Self {
        Self::loaded_at(0x7000_0000, code)
    }

    pub fn loaded_at(code_address: u64, code: &'a CodeObject) -> Self {
        let core = ShaderCore::new(code.processor);
        let file = object::File::parse(&*code.bytes).unwrap();
        // Buffers straddle a 4 GiB boundary early on.
        let bench = Self {
            core,
            strict: false,
            compiles: false,
            code: file,
            code_address,
            next_address: 0x12_ffff_ff00,
        };
        let mut image = vec![
            0_u8;
            bench.code.segments().map(|s| s.address() + s.size()).max().unwrap()
                as usize
        ];
        for segment in bench.code.segments() {
            let data = segment.data().unwrap();
            image[segment.address() as usize..][..data.len()].copy_from_slice(data);
        }
        bench.map_at(bench.code_address, &image, false);
        bench
    }

    pub fn map_at<T: Pod>(&self, address: u64, contents: &[T], writable: bool) {
        let (bytes, mut storage) = (bytemuck::cast_slice::<T, u8>(contents), Storage::default());
        assert!(storage.reserve(bytes.len()));
        let host = storage.start();
        // SAFETY: the storage has room, and the mapping owns it.
        unsafe {
            host.copy_from(bytes.as_ptr(), bytes.len());
            let mapping = Mapping {
                address,
                size: bytes.len() as u64,
                host,
                writable,
                route: crate::Route::LOCAL,
                owner: Some(Arc::new(storage)),
            };
            self.core.memory().map(mapping).unwrap();
        }
    }

    /// A writable buffer with nothing mapped beside it.
    pub fn buffer<T: Pod>(&mut self, contents: &[T]) -> u64 {
        let address = self.next_address;
        self.next_address += (size_of_val(contents) as u64).next_multiple_of(256) + 0x10000;
        self.map_at(address, contents, true);
        address
    }

    pub fn read<T: Pod>(&self, address: u64, count: usize) -> Vec<T> {
        let mut contents = vec![T::zeroed(); count];
        self.core.memory().read(address, bytemuck::cast_slice_mut(&mut contents)).unwrap();
        contents
    }

    /// A dispatch in work-groups of 64.
    pub fn dispatch(&mut self, kernel: &str, items: usize, arguments: &[u64]) -> Dispatch {
        let kernel_object = self.code_address
            + self.code.symbol_by_name(&format!("{kernel}.kd")).unwrap().address();
        let descriptor: kernel_descriptor_t = self.read(kernel_object, 1)[0];
        // The oldest processors find their apertures among the hidden arguments.
        let mut hidden = [0; 32];
        hidden[24] = GROUP_APERTURE | PRIVATE_APERTURE >> 32;
        Dispatch {
            kernel_object,
            kernarg_address: self.buffer(&[arguments, &hidden].concat()),
            grid_size: [items as u32, 1, 1],
            workgroup_size: [64, 1, 1],
            group_segment_size: descriptor.group_segment_fixed_size,
            private_segment_size: descriptor.private_segment_fixed_size + 1024,
            strict: self.strict,
            ..Dispatch::default()
        }
    }

    pub fn run(&mut self, kernel: &str, items: usize, arguments: &[u64]) -> Result<(), Fault> {
        let dispatch = self.dispatch(kernel, items, arguments);
        self.submit(&dispatch)
    }

    pub fn submit(&self, dispatch: &Dispatch) -> Result<(), Fault> {
        finish(&self.prepare(dispatch)?)
    }

    /// Prepares a launch. With `compiles`, the kernel is compiled for the shapes that earlier
    /// launches have recorded.
    pub fn prepare(&self, dispatch: &Dispatch) -> Result<Launch, Fault> {
        let launch = self.core.prepare(dispatch)?;
        let (kernel, mut routines) = (&launch.grid.kernel, Vec::new());
        kernel.update_routines(&mut routines);
        kernel.profile.close();
        for routine in
            routines.iter().filter(|routine| self.compiles && routine.compiled.lock().is_empty())
        {
            let sound = routine
                .blocks
                .iter()
                .zip(0..)
                .filter(|(block, _)| !matches!(block.terminator, Terminator::Fault { .. }));
            for site in routine.blocks.iter().flat_map(|block| &block.sites) {
                site.revise(0);
            }
            crate::jit::compile(
                routine,
                &sound.map(|(_, number)| number).collect::<Vec<_>>(),
                kernel.target,
            )
            .unwrap();
        }
        Ok(launch)
    }

    /// Runs a kernel whose arguments are an input and an output, with a work-item for each element
    /// of the output.
    pub fn map<T: Pod, U: Pod>(&mut self, kernel: &str, input: &[T], count: usize) -> Vec<U> {
        let arguments = [self.buffer(input), self.buffer(&vec![U::zeroed(); count])];
        self.run(kernel, count, &arguments).unwrap_or_else(|fault| panic!("{kernel}: {fault}"));
        self.read(arguments[1], count)
    }
}

pub fn finish(launch: &Launch) -> Result<(), Fault> {
    let mut worker = Worker::default();
    loop {
        if let Progress::Complete(outcome) = launch.work(&mut worker, Budget::Slice) {
            return outcome;
        }
    }
}

/// Seeded random bits (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    /// Bits with long runs of zeros and ones, which is where arithmetic has its corners.
    pub fn awkward(&mut self) -> u64 {
        let (bits, run) = (self.next(), u64::MAX >> self.below(64) << self.below(64));
        let run = if self.below(2) == 0 { run } else { run | run.rotate_left(32) };
        [bits, bits, bits | run, bits & !run, run, !run, bits & 63][self.below(7)]
    }
}
