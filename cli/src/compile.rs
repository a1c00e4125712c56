//! What `ochre build` and `ochre inspect` share: input files, GPU names, build options and the
//! compiler.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ochre_compiler_interface::options::quote;
use ochre_compiler_interface::{Action, Compiler, Form, Language, Request, Target, binary};
use ochre_runtime::discovery::DEFAULT_EMULATED_GPU;
use ochre_runtime::installation::COMPILER;

use crate::Result;
use crate::run::installed;

/// The extension of a file of C++ for OpenCL, as for Clang.
const CXX: &str = "clcpp";

/// The names of chips, by processor.
const CHIPS: &[(&str, &[&str])] = &[
    ("gfx700", &["kaveri"]),
    ("gfx701", &["hawaii"]),
    ("gfx703", &["kabini", "mullins"]),
    ("gfx704", &["bonaire"]),
    ("gfx801", &["carrizo"]),
    ("gfx802", &["iceland", "tonga"]),
    ("gfx803", &["fiji", "polaris", "polaris10", "polaris11", "polaris12"]),
    ("gfx805", &["tongapro"]),
    ("gfx810", &["stoney"]),
    ("gfx900", &["vega10"]),
    ("gfx902", &["raven"]),
    ("gfx904", &["vega12"]),
    ("gfx906", &["vega20", "mi50"]),
    ("gfx908", &["arcturus", "mi100"]),
    ("gfx90a", &["aldebaran", "mi210", "mi250"]),
    ("gfx90c", &["renoir"]),
    ("gfx942", &["mi300"]),
    ("gfx950", &["mi350"]),
    ("gfx1010", &["navi10"]),
    ("gfx1011", &["navi12"]),
    ("gfx1012", &["navi14"]),
    ("gfx1030", &["navi21"]),
    ("gfx1031", &["navi22"]),
    ("gfx1032", &["navi23"]),
    ("gfx1033", &["vangogh"]),
    ("gfx1034", &["navi24"]),
    ("gfx1035", &["rembrandt"]),
    ("gfx1100", &["navi31"]),
    ("gfx1101", &["navi32"]),
    ("gfx1102", &["navi33"]),
    ("gfx1103", &["phoenix"]),
    ("gfx1200", &["navi44"]),
    ("gfx1201", &["navi48"]),
];

#[derive(clap::Args)]
pub struct CompileFlags {
    /// The GPUs to compile for: gfx1030, 1030, fiji, gfx90a:xnack-, or all [default: gfx1030, or a
    /// binary's own]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    gpu: Vec<String>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<OsString>,
    /// Search a folder for headers
    #[arg(short = 'I', value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// Add debug information
    #[arg(short = 'g')]
    pub debug: bool,
    /// More options, as clBuildProgram takes them
    #[arg(last = true, value_name = "BUILD OPTIONS")]
    options: Vec<OsString>,
}

impl CompileFlags {
    /// The GPUs that were asked for, or else `own`, or else the default.
    pub fn targets(&self, own: Option<Target>) -> Result<Vec<Target>> {
        match &self.gpu[..] {
            [] => Ok(vec![own.map_or_else(|| target_named(DEFAULT_EMULATED_GPU), Ok)?]),
            [all] if all == "all" => processors().map(target_named).collect(),
            names => names.iter().map(|name| target_named(name)).collect(),
        }
    }

    /// The build options, one word at a time.
    pub fn words(&self) -> Vec<&[u8]> {
        let defines = self.define.iter().flat_map(|name| [b"-D", name.as_bytes()]);
        let includes =
            self.include.iter().flat_map(|folder| [b"-I", folder.as_os_str().as_bytes()]);
        let others = self.options.iter().map(|option| option.as_bytes());
        defines.chain(includes).chain(self.debug.then_some(&b"-g"[..])).chain(others).collect()
    }
}

/// The processors that Ochre compiles for. gfx6 is left out, because HSA needs flat addressing.
pub fn processors() -> impl Iterator<Item = &'static str> {
    Target::processors().filter(|name| !name.starts_with("gfx6"))
}

pub fn chips_of(processor: &str) -> &'static [&'static str] {
    CHIPS.iter().find(|(name, _)| *name == processor).map_or(&[], |(_, chips)| chips)
}

fn target_named(name: &str) -> Result<Target> {
    let name = name.trim().to_ascii_lowercase();
    let (chip, settings) = name.split_at(name.find(':').unwrap_or(name.len()));
    let processor = processors()
        .find(|&processor| {
            processor == chip || &processor[3..] == chip || chips_of(processor).contains(&chip)
        })
        .ok_or_else(|| {
            format!(
                "`{chip}` is no GPU that Ochre compiles for; `ochre build --list-gpus` lists them"
            )
        })?;
    Ok(format!("{processor}{settings}").parse::<Target>()?)
}

pub struct Input {
    pub path: PathBuf,
    bytes: Vec<u8>,
    /// `None` for source and SPIR-V.
    binary: Option<binary::Binary>,
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let outcome = if path == Path::new("-") {
            std::io::stdin().read_to_end(&mut bytes)
        } else {
            std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
        };
        outcome.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let binary = match binary::inspect(&bytes) {
            _ if binary::is_spirv(&bytes)
                || path
                    .extension()
                    .is_some_and(|extension| extension == "cl" || extension == CXX) =>
            {
                None
            }
            Ok(binary) => Some(binary),
            Err(fault) if bytes.contains(&0) => {
                return Err(format!("{}: {fault}", path.display()).into());
            }
            Err(_) => None,
        };
        Ok(Self { path: path.into(), bytes, binary })
    }

    pub fn own_target(&self) -> Option<Target> {
        self.binary?.target
    }

    pub fn translate(
        &self,
        compiler: &LoggingCompiler,
        target: Target,
        form: Form,
        options: &[&[u8]],
    ) -> Result<Vec<u8>> {
        let folder = self
            .path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let mut about_file = vec![
            b"-source-name",
            self.path.as_os_str().as_bytes(),
            b"-I",
            folder.as_os_str().as_bytes(),
        ];
        if self.path.extension().is_some_and(|extension| extension == CXX) {
            about_file.push(b"-cl-std=CLC++2021");
        }
        let language = match self.binary {
            Some(_) => Language::Binary,
            None if binary::is_spirv(&self.bytes) => Language::Spirv,
            None => Language::Source,
        };
        let action = Action::Translate { input: self.bytes.clone().into(), language, form };
        compiler
            .run(target, &[&about_file[..], options].concat(), action)?
            .ok_or_else(|| format!("{} does not build for {target}", self.path.display()).into())
    }
}

/// The compiler, with its log going to standard error.
pub struct LoggingCompiler(Compiler);

impl LoggingCompiler {
    pub fn load() -> Result<Self> {
        Ok(Self(Compiler::load(&installed(COMPILER)?)?))
    }

    /// Gives `None` if the job failed. Its log has then said why.
    pub fn run(
        &self,
        target: Target,
        options: &[&[u8]],
        action: Action,
    ) -> Result<Option<Vec<u8>>> {
        let options = options.iter().map(|word| quote(word)).collect::<Vec<_>>().join(&b' ');
        let response =
            self.0.run(&Request { target: target.to_string(), options: options.into(), action });
        eprint!("{}", response.log);
        Ok(response.binary.ok().map(|binary| binary.into_vec()))
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    match std::io::Write::write_all(&mut std::io::stdout(), bytes) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
