//! The CPU time of whole programs, from start to exit, after an earlier run has filled the caches.

use std::f32::consts::TAU;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ochre_conformance::workloads::{Benchmark, Session, read_clock};

pub const WHOLE_RUNS: &[Benchmark] = &[
    Benchmark::new("darktable-run", |_| darktable()),
    Benchmark::new("ffmpeg-run", |_| ffmpeg()),
    Benchmark::new("simulation-run", simulation),
];

/// The program that a benchmark needs, if that is not installed.
pub fn missing_program(benchmark: &str) -> Option<&'static str> {
    let program = match benchmark {
        "darktable-run" => "darktable-cli",
        "ffmpeg-run" => "ffmpeg",
        _ => return None,
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).all(|folder| !folder.join(program).exists()).then_some(program)
}

fn time_of_children() -> Duration {
    // SAFETY: zeroes are a valid `rusage`, and it is a place for the result.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

/// Returns a program's CPU time and its output.
fn run(command: &mut Command) -> (Duration, String) {
    let before = time_of_children();
    let output = command.output().expect("starting the program");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (time_of_children() - before, String::from_utf8_lossy(&output.stdout).into_owned())
}

fn darktable() -> Duration {
    let caches = std::env::var_os("XDG_CACHE_HOME").expect("XDG_CACHE_HOME names a folder");
    let folder = PathBuf::from(caches).join("darktable-run");
    std::fs::create_dir_all(&folder).expect("creating a folder");
    run(Command::new("conformance/runner/applications/darktable.py").arg("--inputs").arg(&folder));
    let arguments =
        "in.ppm in.xmp out.pfm --core --configdir . --cachedir . -d perf --conf opencl=TRUE";
    for _ in 0..2 {
        let _ = std::fs::remove_file(folder.join("out.pfm"));
        let mut darktable = Command::new("darktable-cli");
        // PoCL 3.1 takes the quotes around darktable's include path for a part of it.
        darktable.env("POCL_EXTRA_BUILD_FLAGS", "-I/usr/share/darktable/kernels");
        let (time, log) = run(darktable.args(arguments.split(' ')).current_dir(&folder));
        if log.contains("' on GPU") && !log.contains("' on CPU") {
            return time;
        }
        let file = folder.join("darktablerc");
        let settings = std::fs::read_to_string(&file).expect("reading darktable's settings");
        std::fs::write(file, settings.lines().map(with_device_enabled).collect::<String>())
            .expect("writing darktable's settings");
    }
    panic!("darktable does not run every module on the device");
}

/// darktable disables a CPU device when it first sees it, in the eighth word of its settings.
fn with_device_enabled(line: &str) -> String {
    let mut words: Vec<_> = line.split(' ').collect();
    if line.starts_with("cldevice_") && words.len() > 7 {
        words[7] = "0";
    }
    words.join(" ") + "\n"
}

fn ffmpeg() -> Duration {
    let arguments = "-nostdin -init_hw_device opencl=gpu:0.0 -filter_hw_device gpu -filter_complex \
        testsrc2=s=640x360,format=yuv420p,hwupload,avgblur_opencl=3,unsharp_opencl,sobel_opencl,\
        hwdownload,format=yuv420p -frames:v 25 -f null -";
    run(Command::new("ffmpeg").args(arguments.split(' '))).0
}

/// A wave of shear in a viscous fluid, which must fade as the theory says.
fn simulation(session: &Session) -> Duration {
    const SIDE: usize = 32;
    const STEPS: usize = 500;
    const VISCOSITY: f32 = 0.05;
    const AMPLITUDE: f32 = 0.01;
    let (rig, cells, wave_number) = (session.rig(), SIDE.pow(3), TAU / SIDE as f32);
    let speed = |cell: usize| AMPLITUDE * (wave_number * (cell / SIDE % SIDE) as f32).sin();
    let speeds = rig.upload(&(0..cells).map(speed).collect::<Vec<_>>());
    let lattices = [(); 2].map(|()| rig.zeros::<f32>(19 * cells));
    let program = rig.program(include_str!("kernels/lattice.cl"), "");
    let [start, advance] = ["start", "advance"].map(|name| program.kernel(name).expect(name));
    let simulate = || {
        start.set_all(&[&lattices[0], &speeds])?;
        rig.queue.enqueue().launch(&start, cells)?;
        let relaxation = 1.0 / (3.0 * VISCOSITY + 0.5);
        for step in 0..STEPS {
            advance.set_all(&[
                &lattices[1 - step % 2],
                &lattices[step % 2],
                &speeds,
                &relaxation,
            ])?;
            rig.queue.enqueue().launch(&advance, cells)?;
        }
        rig.queue.finish()
    };
    simulate().expect("simulating");
    let left = (-VISCOSITY * wave_number.powi(2) * STEPS as f32).exp();
    for (cell, found) in rig.download::<f32>(&speeds).into_iter().enumerate() {
        let expected = left * speed(cell);
        assert!(
            (found - expected).abs() < 0.01 * AMPLITUDE,
            "cell {cell}: {found}, not {expected}"
        );
    }
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}
