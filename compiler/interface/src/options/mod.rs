//! Build options: OpenCL's, the usual ones of C compilers, AMD's and Ochre's own.

mod amd;
mod words;

use std::ffi::{CString, OsStr};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::features::{MAX_WORK_GROUP_SIZE, OPENCL_VERSION};
pub use ochre_analysis::Analysis;
pub use words::quote;

const STANDARDS: &[&str] = &["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0", "CL3.1"];
/// The versions of C++ for OpenCL, each with the version of OpenCL C that it extends.
const CXX_STANDARDS: &[(&str, &str)] =
    &[("CLC++", "CL2.0"), ("CLC++1.0", "CL2.0"), ("CLC++2021", "CL3.0")];

/// Options that only Clang needs. They are passed on unchanged.
const FOR_CLANG: &[&str] = &[
    "-cl-finite-math-only",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-single-precision-constant",
    "-ffp-contract=fast",
    "-ffp-contract=off",
    "-ffp-contract=on",
    "-w",
];

/// Options that ask for what Ochre always does, or allow what it never does.
const WITHOUT_EFFECT: &[&str] =
    &["-cl-kernel-arg-info", "-cl-no-subgroup-ifp", "-cl-strict-aliasing"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Arguments for Clang, in the order given.
    pub clang: Vec<CString>,
    /// The version of OpenCL C, as `-cl-std=` spells it.
    pub standard: &'static str,
    /// The version of C++ for OpenCL, if that is the language. It extends `standard`.
    pub cxx_standard: Option<&'static str>,
    /// What logs and debug information call the source.
    pub source_name: CString,
    pub debug: bool,
    /// From 0 to 3.
    pub optimization: u8,
    pub flush_denormals: bool,
    pub unsafe_math: bool,
    pub correctly_rounded: bool,
    pub uniform_work_groups: bool,
    /// The largest work-group of a kernel that does not name one.
    pub max_work_group_size: Option<u32>,
    pub wave_size: Option<u32>,
    pub cu_mode: bool,
    pub max_vgprs: Option<u32>,
    pub max_sgprs: Option<u32>,
    pub waves_per_simd: Option<RangeInclusive<u32>>,
    pub global_isel: bool,
    /// Whether images are sampled by ordinary instructions even where there are texture units.
    pub software_images: bool,
    /// The names of the guards against LLVM's faults that are turned off.
    pub disabled_guards: Vec<String>,
    /// The start of the kept files' paths. If it is empty, the compiler picks one.
    pub save_temps: Option<PathBuf>,
    /// Set by the runtime alone, when it builds the twin of a program.
    pub analysis: Option<Analysis>,
    pub create_library: bool,
    enable_link_options: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clang: Vec::new(),
            standard: "CL1.2",
            cxx_standard: None,
            source_name: c"<source>".into(),
            debug: false,
            optimization: 3,
            flush_denormals: false,
            unsafe_math: false,
            correctly_rounded: false,
            uniform_work_groups: false,
            max_work_group_size: None,
            wave_size: None,
            cu_mode: false,
            max_vgprs: None,
            max_sgprs: None,
            waves_per_simd: None,
            global_isel: false,
            software_images: false,
            disabled_guards: Vec::new(),
            save_temps: None,
            analysis: None,
            create_library: false,
            enable_link_options: false,
        }
    }
}

impl Options {
    /// Reads an option string, or says what is wrong with it.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut options = Self::default();
        let mut words = words::split(text)?.into_iter();
        while let Some(word) = words.next() {
            options
                .parse_option(&word, &mut words)
                .map_err(|fault| format!("{fault} '{}'", String::from_utf8_lossy(&word)))?;
        }
        if options.enable_link_options && !options.create_library {
            return Err("'-enable-link-options' needs '-create-library'".into());
        }
        Ok(options)
    }

    /// Reads one option, and takes its value from `rest` if that is a separate word. An error is
    /// the start of a sentence that the option itself ends.
    fn parse_option(
        &mut self,
        word: &[u8],
        rest: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Result<(), &'static str> {
        const NO_VALUE: &str = "no value follows the option";
        let mut next = || rest.next().filter(|value| !value.is_empty()).ok_or(NO_VALUE);
        match word {
            // An unset variable in a build script leaves an empty folder name, which is ignored.
            b"-I" => match rest.next().ok_or(NO_VALUE)? {
                folder if folder.is_empty() => {}
                folder => self.pass_to_clang(&[word, &folder].concat()),
            },
            b"-D" | b"-U" | b"-include" => self.pass_to_clang(&[word, &next()?].concat()),
            [b'-', b'D' | b'U' | b'I', ..] => self.pass_to_clang(word),
            b"-source-name" => self.source_name = c_string(&next()?),
            b"-x" if next()? == b"clc" => {}
            b"-x" => return Err("the language must be 'clc' after"),
            // AMD's driver takes the name of a file to write, and ignores it.
            b"-o" => {
                next()?;
            }
            b"-save-temps" | b"-save-temps-all" => self.save_temps = Some(PathBuf::new()),
            [b'-', b'W', b'f', b',', list @ ..] => self.parse_front_end_list(list),
            _ => {
                match word.strip_prefix(b"-save-temps=").or(word.strip_prefix(b"-save-temps-all="))
                {
                    Some(prefix) => self.save_temps = Some(OsStr::from_bytes(prefix).into()),
                    None => self.parse_flag(&String::from_utf8_lossy(word))?,
                }
            }
        }
        Ok(())
    }

    /// AMD's `-Wf,A,B` passes options to its front end. Those that Ochre does not know could only
    /// tune AMD's compiler, so they are ignored.
    fn parse_front_end_list(&mut self, list: &[u8]) {
        let mut words =
            list.split(|&byte| byte == b',').map(<[u8]>::to_vec).collect::<Vec<_>>().into_iter();
        while let Some(word) = words.next() {
            let _unknown = self.parse_option(&word, &mut words);
        }
    }

    fn parse_flag(&mut self, word: &str) -> Result<(), &'static str> {
        match word {
            "-g" => self.debug = true,
            "-cl-opt-disable" | "-O0" => self.optimization = 0,
            "-O1" | "-Og" => self.optimization = 1,
            "-O2" | "-Os" | "-Oz" => self.optimization = 2,
            "-O" | "-O3" | "-O4" | "-O5" => self.optimization = 3,
            "-cl-denorms-are-zero" => self.flush_denormals = true,
            "-cl-fp32-correctly-rounded-divide-sqrt" => {
                self.correctly_rounded = true;
                self.pass_to_clang(word.as_bytes());
            }
            "-cl-unsafe-math-optimizations" | "-cl-fast-relaxed-math" => {
                (self.unsafe_math, self.flush_denormals) = (true, true);
                self.pass_to_clang(word.as_bytes());
            }
            "-cl-uniform-work-group-size" => {
                self.uniform_work_groups = true;
                self.pass_to_clang(word.as_bytes());
            }
            "-fno-strict-aliasing" => self.pass_to_clang(b"-relaxed-aliasing"),
            "-mwavefrontsize64" => self.wave_size = Some(64),
            "-mno-wavefrontsize64" => self.wave_size = Some(32),
            "-mcumode" | "-mno-cumode" => self.cu_mode = word == "-mcumode",
            "-fglobal-isel" | "-fno-global-isel" => self.global_isel = word == "-fglobal-isel",
            "-fsoftware-images" => self.software_images = true,
            "-create-library" => self.create_library = true,
            "-enable-link-options" => self.enable_link_options = true,
            _ if word.starts_with("-fanalysis=") => {
                let known = Analysis::ALL.into_iter().find(|known| known.build_option() == word);
                // The files that are kept are those of the ordinary build.
                (self.analysis, self.save_temps) = (Some(known.ok_or("unknown option")?), None);
            }
            _ if FOR_CLANG.contains(&word) || is_warning(word) => {
                self.pass_to_clang(word.as_bytes())
            }
            _ if WITHOUT_EFFECT.contains(&word) || amd::is_without_effect(word) => {}
            _ => self.parse_setting(word)?,
        }
        Ok(())
    }

    fn parse_setting(&mut self, word: &str) -> Result<(), &'static str> {
        let number = |text: &str, max| {
            text.parse()
                .ok()
                .filter(|number| (1..=max).contains(number))
                .ok_or("the number is out of range in")
        };
        match word.split_once('=') {
            Some(("-cl-std", name)) => self.parse_standard(name)?,
            Some(("-mmax-work-group-size", size)) => {
                self.max_work_group_size = Some(number(size, MAX_WORK_GROUP_SIZE as u32)?)
            }
            Some(("-fno-guard", names)) => {
                self.disabled_guards.extend(names.split(',').map(String::from))
            }
            Some(("-mmax-vgprs", count)) => self.max_vgprs = Some(number(count, 512)?),
            Some(("-mmax-sgprs", count)) => self.max_sgprs = Some(number(count, 128)?),
            Some(("-mwaves-per-simd", range)) => {
                let (least, most) = range.split_once(',').unwrap_or((range, "20"));
                let most = number(most, 20)?;
                self.waves_per_simd = Some(number(least, most)?..=most);
            }
            _ => return Err("unknown option"),
        }
        Ok(())
    }

    fn parse_standard(&mut self, name: &str) -> Result<(), &'static str> {
        let cxx = CXX_STANDARDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        self.cxx_standard = cxx.map(|&(known, _)| known);
        let name = cxx.map_or(name, |&(_, extended)| extended);
        let newest = format!("CL{}.{}", OPENCL_VERSION[0], OPENCL_VERSION[1]);
        let known =
            STANDARDS.iter().find(|known| known.eq_ignore_ascii_case(name) && ***known <= *newest);
        self.standard = known.ok_or("the device lacks the version of OpenCL C in")?;
        Ok(())
    }

    fn pass_to_clang(&mut self, argument: &[u8]) {
        self.clang.push(c_string(argument));
    }
}

fn is_warning(word: &str) -> bool {
    word.strip_prefix("-W").is_some_and(|name| !name.is_empty() && !name.contains(','))
}

fn c_string(word: &[u8]) -> CString {
    CString::new(word).expect("splitting refuses zero bytes")
}
