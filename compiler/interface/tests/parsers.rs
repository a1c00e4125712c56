//! The option, `printf` and binary parsers, on chosen input and on seeded random input.

use ochre_compiler_interface::Target;
use ochre_compiler_interface::binary::{self, Kind, Unfinished};
use ochre_compiler_interface::options::{Options, quote};
use ochre_compiler_interface::printf::{Format, Formats, Header, VARIABLE_SIZE};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn clang_arguments(options: &[u8]) -> Vec<Vec<u8>> {
    Options::parse(options)
        .unwrap()
        .clang
        .into_iter()
        .map(|argument| argument.into_bytes())
        .collect()
}

#[test]
fn options_are_split_as_applications_write_them() {
    for (options, expected) in [
        (r#" -I "a  b -g" -Ic "#, &["-Ia  b -g", "-Ic"][..]),
        (r#"-D T="unsigned int" -DS=\"x\""#, &["-DT=unsigned int", r#"-DS="x""#]),
        ("-D XM2S(x)=#x\t-DC='\\n'\r\n-U X", &["-DXM2S(x)=#x", "-DC='\\n'", "-UX"]),
        (r"-I /o'brien/two\ words", &["-I/o'brien/two words"]),
        ("-D -load -I -o", &["-D-load", "-I-o"]),
    ] {
        assert_eq!(
            clang_arguments(options.as_bytes()),
            expected.iter().map(|word| word.as_bytes()).collect::<Vec<_>>()
        );
    }
}

#[test]
fn bad_options_are_named() {
    for (options, expected) in [
        ("-g -cl-nonsense", "unknown option '-cl-nonsense'"),
        ("-Wl,-x", "unknown option"),
        ("-g -D", "no value follows the option '-D'"),
        ("-cl-std=CL2.2", "'-cl-std=CL2.2'"),
        ("-mwaves-per-simd=8,4", "out of range"),
        ("-I \"open", "never closed"),
        ("-enable-link-options", "needs '-create-library'"),
    ] {
        let fault = Options::parse(options.as_bytes()).unwrap_err();
        assert!(fault.contains(expected), "{options}: {fault}");
    }
}

fn buffer(records: &[u8]) -> Vec<u8> {
    let header = Header { used: records.len() as u32, capacity: records.len() as u32 };
    [bytemuck::bytes_of(&header), records].concat()
}

/// Renders one record of format 1.
fn render(metadata: &str, arguments: &[&[u8]]) -> Vec<u8> {
    let mut records = 1u32.to_le_bytes().to_vec();
    for argument in arguments {
        records.extend(*argument);
        records.resize(records.len().next_multiple_of(4), 0xee);
    }
    Formats::new([metadata]).render(&buffer(&records))
}

#[test]
fn records_of_version_1_render() {
    let shorts = bytemuck::bytes_of(&[-1i16, 2, -3, 99]);
    for (metadata, arguments, expected) in [
        ("1:2:8:0:%v3hd|%-4s|", &[shorts, b"ab\0"][..], "-1,2,-3|ab  |"),
        ("1:2:2:4:%#v2hhx %hhd", &[&[10, 255], &511u32.to_le_bytes()], "0xa,0xff -1"),
        (
            "1:2:4:8:%.1v2hf %+08.2e",
            &[&[0, 0x3c, 0, 0xc1], &1250f64.to_le_bytes()],
            "1.0,-2.5 +1.25e+03",
        ),
        ("1:2:0:4:", &[b"[%3u]\0", &7u32.to_le_bytes()], "[  7]"),
        ("1:1:4:%n %*d %v5d 100%% %c", &[b"z\0\0\0"], "%n %*d %v5d 100% z"),
        // As LLVM's own lowering writes it.
        (r"1:2:4:4:%s\72 %g\n", &[b"abcd", &0.5f32.to_le_bytes()], "abcd: 0.5\n"),
    ] {
        assert_eq!(String::from_utf8(render(metadata, arguments)).unwrap(), expected);
    }
}

#[test]
fn rendering_stops_where_the_buffer_overflowed() {
    let words: [u32; 7] = [400, 20, 1, 5, 0, 1, 6];
    assert!(bytemuck::pod_read_unaligned::<Header>(bytemuck::cast_slice(&words[..2])).overflowed());
    assert_eq!(Formats::new(["1:1:4:%d"]).render(bytemuck::cast_slice(&words)), b"5");
}

#[test]
fn code_runs_where_its_fixed_settings_agree() {
    let runs = |code: &str, device: &str| {
        code.parse::<Target>().unwrap().runs_on(&device.parse().unwrap())
    };
    assert!(
        runs("gfx90a", "gfx90a:sramecc+:xnack-") && runs("gfx90a:xnack-", "gfx90a:sramecc+:xnack-")
    );
    assert!(!runs("gfx90a:xnack+", "gfx90a:sramecc+:xnack-") && !runs("gfx1030", "gfx1031"));
}

fn gfx1030() -> Target {
    "gfx1030".parse().unwrap()
}

/// An ELF header for gfx1030 with no sections.
fn elf(os_abi: u8, abi_version: u8, machine: u16) -> Vec<u8> {
    let mut header = [
        b"\x7fELF\x02\x01\x01",
        &[os_abi, abi_version][..],
        &[0; 7],
        &[3, 0],
        &machine.to_le_bytes(),
    ]
    .concat();
    header.resize(64, 0);
    header[48] = 0x36;
    header
}

#[test]
fn refusals_say_what_the_binary_is() {
    for (bytes, expected) in [
        (elf(64, 0, 224), "code object v2"),
        (elf(64, 5, 224), "code object v7"),
        (elf(66, 0, 224), "Mesa"),
        (elf(0, 0, 0xaf5b), "AMDOCL"),
        (elf(0, 0, 62), "not for an AMD GPU"),
        (b"__CLANG_OFFLOAD_BUNDLE__".to_vec(), "offload bundle"),
        (b"kernel void k() {}".to_vec(), "clCreateProgramWithSource"),
    ] {
        let fault = binary::inspect(&bytes).unwrap_err().to_string();
        assert!(fault.contains(expected), "{fault}");
    }
    let fault =
        binary::inspect(&elf(64, 4, 224)).unwrap().check_target("gfx906:xnack-").unwrap_err();
    assert!(fault.to_string().contains("is for gfx1030, but the device is gfx906:xnack-"));
    assert_eq!(binary::elf::for_loader(&elf(64, 4, 224)), elf(64, 3, 224));
    assert_eq!(
        binary::inspect(b"; x\r\ndefine void @f() {").unwrap().kind,
        Kind::Unfinished(Unfinished::IrText)
    );
}

/// Patterns for strings that resemble build options and `printf` formats.
const OPTION_LIKE: &str =
    r#"(-[DIUWgox]|-include|-load|-Xclang|-cl-std=|-mmax-vgprs=|[ "\\,=0-9a@\x00é]){0,12}"#;
const FORMAT_LIKE: &str = concat!(
    "(%|%[-+ #0]{0,2}[0-9]{0,2}(\\.[0-9]{0,2})?(v[0-9]{1,2})?[hl]{0,2}[diuxfgacspn]",
    "|[a\\\\x7]){0,5}"
);

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_quoted_value_stays_one_argument(
        values in vec(vec(prop_oneof![1u8.., Just(b'"'), Just(b'\\'), Just(b' ')], 1..12), 0..4),
    ) {
        let options: Vec<u8> =
            values.iter().flat_map(|value| [b" -I ", &quote(value)[..]].concat()).collect();
        let expected: Vec<_> = values.iter().map(|value| [b"-I", &value[..]].concat()).collect();
        prop_assert_eq!(clang_arguments(&options), expected);
    }

    #[test]
    fn only_harmless_arguments_reach_clang(options in OPTION_LIKE) {
        let parsed = Options::parse(options.as_bytes());
        for argument in parsed.map_or(Vec::new(), |options| options.clang) {
            let is_joined = |start: &&str| {
                let value = argument.to_bytes().strip_prefix(start.as_bytes());
                value.is_some_and(|value| !value.is_empty())
            };
            let is_harmless = ["-D", "-I", "-U", "-W", "-include"].iter().any(is_joined);
            prop_assert!(is_harmless, "{argument:?}");
        }
    }

    #[test]
    fn any_text_survives_the_metadata(
        text in vec(prop_oneof![1u8.., Just(b'\\'), Just(b'n'), Just(b':')], 0..20),
    ) {
        let escaped = text.iter().flat_map(|&byte| vec![byte; 1 + usize::from(byte == b'%')]);
        let format = Format { argument_sizes: vec![], text: escaped.collect() };
        prop_assert_eq!(render(&format.to_metadata(1), &[]), text);
    }

    #[test]
    fn any_records_render_within_bounds(
        text in FORMAT_LIKE,
        argument_sizes in vec(prop_oneof![Just(VARIABLE_SIZE), 1u32..140, any::<u32>()], 0..4),
        words in vec(prop_oneof![Just(1u32), any::<u32>()], 0..80),
    ) {
        let formats = Formats::new([Format { argument_sizes, text: text.into() }.to_metadata(1)]);
        let output = formats.render(&buffer(bytemuck::cast_slice(&words)));
        // The widest field is a double in full with 99 decimals, in each of 16 lanes.
        prop_assert!(output.len() <= words.len() * 5 * 16 * 420);
    }

    #[test]
    fn any_change_to_sealed_bitcode_is_refused(
        bitcode in vec(any::<u8>(), 4..64),
        place: prop::sample::Index,
        change in 1u8..,
    ) {
        let mut sealed = binary::bitcode::seal(&bitcode, &gfx1030(), true);
        let found = binary::inspect(&sealed).map(|found| (found.kind, found.target));
        prop_assert_eq!(found, Ok((Kind::Library, Some(gfx1030()))));
        let place = place.index(sealed.len());
        prop_assert!(binary::inspect(&sealed[..place]).is_err());
        sealed[place] ^= change;
        prop_assert!(binary::inspect(&sealed).is_err());
    }

    #[test]
    fn no_random_elf_passes_as_ours(
        changes in vec((16usize..256, prop_oneof![0u8..5, Just(56), Just(64), any::<u8>()]), 0..24),
    ) {
        let mut bytes = elf(64, 3, 224);
        bytes.resize(256, 0);
        for (place, value) in changes {
            bytes[place] = value;
        }
        prop_assert!(!binary::inspect(&bytes).is_ok_and(|found| found.sealed));
    }
}
