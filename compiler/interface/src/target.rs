//! Target ids, such as `gfx90a:sramecc+:xnack-`.

use std::fmt;
use std::str::FromStr;

/// Each processor with its number in an ELF header's flags.
const PROCESSORS: &[(&str, u8)] = &[
    ("gfx600", 0x20),
    ("gfx601", 0x21),
    ("gfx602", 0x3a),
    ("gfx700", 0x22),
    ("gfx701", 0x23),
    ("gfx702", 0x24),
    ("gfx703", 0x25),
    ("gfx704", 0x26),
    ("gfx705", 0x3b),
    ("gfx801", 0x28),
    ("gfx802", 0x29),
    ("gfx803", 0x2a),
    ("gfx805", 0x3c),
    ("gfx810", 0x2b),
    ("gfx900", 0x2c),
    ("gfx902", 0x2d),
    ("gfx904", 0x2e),
    ("gfx906", 0x2f),
    ("gfx908", 0x30),
    ("gfx909", 0x31),
    ("gfx90a", 0x3f),
    ("gfx90c", 0x32),
    ("gfx942", 0x4c),
    ("gfx950", 0x4f),
    ("gfx1010", 0x33),
    ("gfx1011", 0x34),
    ("gfx1012", 0x35),
    ("gfx1013", 0x42),
    ("gfx1030", 0x36),
    ("gfx1031", 0x37),
    ("gfx1032", 0x38),
    ("gfx1033", 0x39),
    ("gfx1034", 0x3e),
    ("gfx1035", 0x3d),
    ("gfx1036", 0x45),
    ("gfx1100", 0x41),
    ("gfx1101", 0x46),
    ("gfx1102", 0x47),
    ("gfx1103", 0x44),
    ("gfx1150", 0x43),
    ("gfx1151", 0x4a),
    ("gfx1152", 0x55),
    ("gfx1153", 0x58),
    ("gfx1200", 0x48),
    ("gfx1201", 0x4e),
    ("gfx1250", 0x49),
    ("gfx1251", 0x5a),
];

/// A processor and its settings. A setting of `None` means that the code runs with either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub processor: &'static str,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl Target {
    /// Every processor that the compiler knows, oldest first.
    pub fn processors() -> impl Iterator<Item = &'static str> {
        PROCESSORS.iter().map(|&(name, _)| name)
    }

    /// Reads the flags of a code object of version 4 or later.
    pub(crate) fn from_elf_flags(flags: u32) -> Option<Self> {
        let setting =
            |shift: u32| [None, None, Some(false), Some(true)][(flags >> shift & 3) as usize];
        let &(processor, _) = PROCESSORS.iter().find(|&&(_, number)| number == flags as u8)?;
        Some(Self { processor, xnack: setting(8), sramecc: setting(10) })
    }

    /// Reads the flags of a code object of version 3, which has one bit for each setting. Code that
    /// allows for a setting also runs without it.
    pub(crate) fn from_v3_elf_flags(flags: u32) -> Option<Self> {
        let target = Self::from_elf_flags(flags & 0xff)?;
        let [has_xnack, has_sramecc] = target.has_settings();
        let setting = |exists: bool, bit: u32| (exists && flags >> bit & 1 == 0).then_some(false);
        Some(Self { xnack: setting(has_xnack, 8), sramecc: setting(has_sramecc, 9), ..target })
    }

    /// The bits for the settings in the flags of a code object of version 4 or later.
    pub(crate) fn settings_as_elf_flags(&self) -> u32 {
        let [has_xnack, has_sramecc] = self.has_settings();
        let bits =
            |exists: bool, on: Option<bool>| on.map_or(exists.into(), |on| 2 + u32::from(on));
        bits(has_xnack, self.xnack) << 8 | bits(has_sramecc, self.sramecc) << 10
    }

    /// Whether the processor has the settings `xnack` and `sramecc`.
    fn has_settings(&self) -> [bool; 2] {
        match self.version() {
            [9, 0, 6 | 8 | 10] | [9, 4 | 5, _] | [12, 5, _] => [true, true],
            [8, 0, 1] | [8, 1, _] | [9, _, _] | [10, 1, _] => [true, false],
            _ => [false, false],
        }
    }

    /// Whether code for this target may run on `device`.
    pub fn runs_on(&self, device: &Target) -> bool {
        let fits = |code: Option<bool>, device| code.is_none() || code == device;
        self.processor == device.processor
            && fits(self.sramecc, device.sramecc)
            && fits(self.xnack, device.xnack)
    }

    /// The settings that are fixed, by name.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, bool)> {
        [("sramecc", self.sramecc), ("xnack", self.xnack)]
            .into_iter()
            .filter_map(|(name, on)| Some((name, on?)))
    }

    /// The wave size of kernels that ask for none.
    pub fn default_wave_size(&self) -> u32 {
        if self.version()[0] >= 10 { 32 } else { 64 }
    }

    /// Whether images can use texture units. The Instinct GPUs from gfx90a on cannot sample.
    pub fn has_texture_units(&self) -> bool {
        !matches!(self.version(), [..=7, _, _] | [9, 0, 10] | [9, 4 | 5, _] | [12, 5, _])
    }

    /// The wave sizes that a kernel may ask for.
    pub fn wave_sizes(&self) -> &'static [u32] {
        match self.version() {
            [..=9, _, _] => &[64],
            [12, 5, _] => &[32],
            _ => &[32, 64],
        }
    }

    /// The waves that one SIMD can hold.
    pub fn max_waves_per_simd(&self) -> u32 {
        match self.version() {
            [9, 0, 10] | [9, 4 | 5, _] => 8,
            [..=9, _, _] => 10,
            [10, 1, _] => 20,
            _ => 16,
        }
    }

    /// Major version, minor version and stepping: `gfx90a` is 9, 0, 10.
    pub fn version(&self) -> [u32; 3] {
        let (major, rest) = self.processor[3..].split_at(self.processor.len() - 5);
        let number = |digits, radix| {
            u32::from_str_radix(digits, radix).expect("the table's names end in digits")
        };
        [number(major, 10), number(&rest[..1], 16), number(&rest[1..], 16)]
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let mut parts = id.split(':');
        let name = parts.next().unwrap_or_default();
        let processor = Self::processors()
            .find(|&known| known == name)
            .ok_or_else(|| format!("this version of Ochre does not know the processor '{name}'"))?;
        let mut target = Self { processor, sramecc: None, xnack: None };
        for setting in parts {
            match setting {
                "sramecc+" | "sramecc-" => target.sramecc = Some(setting.ends_with('+')),
                "xnack+" | "xnack-" => target.xnack = Some(setting.ends_with('+')),
                _ => {
                    return Err(format!(
                        "'{setting}' in '{id}' is none of sramecc+, sramecc-, xnack+ and xnack-"
                    ));
                }
            }
        }
        Ok(target)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.processor)?;
        for (name, on) in self.settings() {
            write!(f, ":{name}{}", if on { '+' } else { '-' })?;
        }
        Ok(())
    }
}
