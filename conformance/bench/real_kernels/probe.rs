//! Runs in a driver's process: builds one program, and launches each of its kernels once.
//!
//! The arguments are made up from their types and names, and are the same on every driver.

use std::path::Path;

use ochre_conformance::sys::*;
use ochre_conformance::workloads::Session;
use ochre_conformance::{Argument, Buffer, Kernel, Local, Program, Range, Result, Rig, Value};
use ochre_hsa::code_object;

use super::programs::RealProgram;

/// The width and height of every image, and the value of every integer that is named like a size.
const SIDE: usize = 32;
/// A buffer has this many words, of which some lie before the kernel's pointer.
const WORDS: usize = 1 << 18;
const BYTES_BEFORE: usize = 64 << 10;
const LOCAL_BYTES: usize = 8 << 10;

/// Builds the program into `binary` and prints the CPU seconds, unless that file exists. Then
/// launches the kernels in the order of their names, but for the first `skipped`.
pub fn run(real: &RealProgram, binary: &Path, skipped: usize) -> Result<()> {
    let session = Session::new(0, true, true);
    let rig = session.rig();
    if !binary.exists() {
        let source = std::fs::read(&real.file).expect("reading the source");
        // An application builds many programs, so the compiler's start does not count.
        rig.program("kernel void k(global int *p) { *p = 1; }", "");
        let program = rig.source(source);
        let build = || assert!(program.build(&real.options).is_ok(), "{}", program.log(rig.device));
        println!("{}", session.once(build).as_secs_f64());
        std::fs::write(binary, &program.binaries()?[0]).expect("storing the binary");
    }
    let bytes = std::fs::read(binary).expect("reading the binary");
    let program = Program::from_binary(&rig.context, rig.device, &bytes)?;
    program.build("")?;
    let mut kernels = code_object::read(&bytes).expect("reading the code object").kernels;
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    let fractions = (1..=WORDS as u32).map(|index| (f64::from(index) * 0.618_034).fract());
    let reals: Vec<u32> = fractions.map(|it| (0.1 + 0.8 * it as f32).to_bits()).collect();
    for metadata in &kernels[skipped..] {
        launch(rig, &program.kernel(&metadata.name)?, metadata, real.range, &reals)?;
    }
    Ok(())
}

fn launch(
    rig: &Rig,
    kernel: &Kernel,
    metadata: &code_object::Kernel,
    [global, local]: [[usize; 2]; 2],
    reals: &[u32],
) -> Result<()> {
    let declared = metadata.arguments.iter().filter(|argument| !argument.is_hidden());
    let arguments = declared.map(|it| make_up(rig, it, reals)).collect::<Result<Vec<_>>>()?;
    kernel.set_all(&arguments.iter().map(|argument| &**argument).collect::<Vec<_>>())?;
    let required = metadata.required_work_group_size.map(|[x, y, _]| [x as usize, y as usize]);
    let local = required.unwrap_or(local);
    let global = [0, 1].map(|axis| global[axis].next_multiple_of(local[axis]));
    rig.queue.enqueue().launch(kernel, Range::new(global).local(local))?;
    rig.queue.finish()
}

/// Floats lie between 0.1 and 0.9, and integers that are not sizes are 1.
fn make_up(
    rig: &Rig,
    argument: &code_object::Argument,
    reals: &[u32],
) -> Result<Box<dyn Argument>> {
    let type_name = argument.type_name.as_deref().unwrap_or_default();
    let is_real = type_name.starts_with("float") || type_name.contains("pixel");
    let name = argument.name.as_deref().unwrap_or_default();
    let is_size = ["width", "height", "size"].iter().any(|word| name.contains(word))
        || ["w", "h", "wd", "ht"].contains(&name);
    let word = if is_real {
        0.5_f32.to_bits()
    } else if is_size {
        SIDE as u32
    } else {
        1
    };
    Ok(match &*argument.kind {
        "global_buffer" => {
            // hashcat's parameters hold counts of 64 bits, which two words of 1 would make huge.
            let ones = if type_name.contains("param") { 1_u64 } else { 1 << 32 | 1 };
            let whole =
                if is_real { rig.upload(reals) } else { rig.upload(&vec![ones; WORDS / 2]) };
            Box::new(whole.sub_buffer(0, BYTES_BEFORE, 4 * WORDS - BYTES_BEFORE)?)
        }
        "dynamic_shared_pointer" => Box::new(Local(LOCAL_BYTES)),
        "image" => {
            let pixels = &reals[..4 * SIDE * SIDE];
            Box::new(Buffer::image_2d(&rig.context, 0, (CL_RGBA, CL_FLOAT), [SIDE; 2], pixels)?)
        }
        _ if argument.size == 8 && type_name.contains("long") => Box::new(Value(u64::from(word))),
        _ => {
            Box::new(word.to_le_bytes().into_iter().cycle().take(argument.size).collect::<Vec<_>>())
        }
    })
}
