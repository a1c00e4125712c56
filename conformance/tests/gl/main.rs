//! Sharing with OpenGL, on Mesa's llvmpipe. The checks are in `sharing.c`, as an application would
//! make them.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ochre_conformance::child::output_within;

/// Builds a C program and runs it on an X server of its own. Returns what it printed.
#[track_caller]
fn run(source: &str, argument: &str) -> String {
    let program = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let mut cc = Command::new("cc");
    cc.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source)).arg("-o").arg(&program);
    cc.args(["-Wall", "-Werror", "-pthread", "-lOpenCL", "-lGL", "-lEGL", "-lX11"]);
    assert!(cc.status().unwrap().success());

    // Two servers that start together might choose one display.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let mut command = Command::new("xvfb-run");
    command.arg("--auto-servernum").arg(&program).arg(argument).env("LIBGL_ALWAYS_SOFTWARE", "1");
    let (status, output) = output_within(&mut command, Duration::from_secs(120));
    assert!(status.is_some_and(|it| it.success()), "{}{}", output.stdout, output.stderr);
    output.stdout
}

#[test]
fn through_glx() {
    assert!(run("tests/gl/sharing.c", "glx").ends_with("passed\n"));
}

#[test]
fn through_egl() {
    assert!(run("tests/gl/sharing.c", "egl").ends_with("passed\n"));
}

#[test]
fn with_opengl_es() {
    assert!(run("tests/gl/sharing.c", "gles").ends_with("passed\n"));
}

#[test]
fn a_process_may_leave_just_after_releasing_its_context() {
    assert!(run("tests/gl/sharing.c", "hasty").ends_with("passed\n"));
}

#[test]
fn the_example_shows_a_picture_that_moves() {
    let output = run("../examples/gl_ripples.c", "5");
    let mut centres: Vec<_> = output.lines().collect();
    centres.dedup();
    assert_eq!(centres.len(), 5, "{output}");
}

#[test]
fn the_driver_links_no_gl_library() {
    let driver =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/stage/lib/ochre/libochre.so");
    let libraries =
        String::from_utf8(Command::new("ldd").arg(driver).output().unwrap().stdout).unwrap();
    assert!(
        libraries.contains("libc.so") && !libraries.contains("GL") && !libraries.contains("X11")
    );
}
