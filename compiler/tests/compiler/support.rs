//! What the test modules share.

use std::sync::LazyLock;

use ochre_compiler_interface::{Action, Compiler, Form, LIBRARY_NAME, Language, Request, Response};
use ochre_hsa::code_object::{self, Kernel};

pub const GPU: &str = "gfx1030";

pub fn library_path() -> std::path::PathBuf {
    std::env::current_exe().unwrap().with_file_name(LIBRARY_NAME)
}

pub fn run(target: &str, options: &str, action: Action) -> Response {
    static COMPILER: LazyLock<Compiler> =
        LazyLock::new(|| Compiler::load(&library_path()).unwrap());
    COMPILER.run(&Request {
        target: target.into(),
        options: options.as_bytes().to_vec().into(),
        action,
    })
}

pub fn build(source: &str, options: &str) -> Response {
    run(GPU, options, Action::Build { source: source.as_bytes().to_vec().into() })
}

#[track_caller]
pub fn product(response: Response) -> Vec<u8> {
    response.binary.unwrap_or_else(|failure| panic!("{failure:?}: {}", response.log)).into_vec()
}

#[track_caller]
pub fn kernels(response: Response) -> Vec<Kernel> {
    code_object::read(&product(response)).unwrap().kernels
}

#[track_caller]
pub fn assembly(target: &str, source: &str, options: &str) -> String {
    let action = Action::Translate {
        input: source.as_bytes().to_vec().into(),
        language: Language::Source,
        form: Form::Assembly,
    };
    String::from_utf8(product(run(target, options, action))).unwrap()
}

/// A kernel with `p` to write to and an `x` that the compiler cannot know. The body starts on line
/// 2.
pub fn kernel(body: &str) -> String {
    format!("kernel void k(global int *p) {{ int x = *p;\n{body}\n}}")
}

#[track_caller]
pub fn fails_with(response: Response, expected: &str) {
    assert!(response.binary.is_err(), "it built, and should have said {expected:?}");
    assert!(response.log.contains(expected), "{expected:?} is not in: {:.600}", response.log);
}
