//! A wave's registers.
//!
//! Scalar registers have the numbers that the encodings give them. State that has no number there,
//! such as SCC, takes the numbers of the trap handler's registers, which kernels cannot use.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

pub const VCC: u8 = 106;
pub const FLAT_SCRATCH: u8 = 108;
pub const MODE: u8 = 110;
/// The scalar condition code, which holds zero or one.
pub const SCC: u8 = 111;
/// No wave has these two. Their initial values are the address of the kernel's entry.
pub const KERNEL_ENTRY: u8 = 112;
/// From RDNA 4 on, the hardware puts these in trap registers that kernels may read.
pub const GROUP_ID_YZ: u8 = 115;
pub const WAVE_ID: u8 = 116;
pub const GROUP_ID_X: u8 = 117;
pub const M0: u8 = 124;
pub const EXEC: u8 = 126;

pub const SCALAR_COUNT: usize = 128;
pub const MAX_VECTOR_COUNT: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    Scalar(u8),
    Vector(u16),
}

impl Register {
    pub fn is_vector(self) -> bool {
        matches!(self, Register::Vector(_))
    }

    /// Its position among all registers, scalar ones first.
    pub fn index(self) -> usize {
        match self {
            Register::Scalar(number) => usize::from(number),
            Register::Vector(number) => SCALAR_COUNT + usize::from(number),
        }
    }

    fn at(index: usize) -> Self {
        index
            .checked_sub(SCALAR_COUNT)
            .map_or(Register::Scalar(index as u8), |number| Register::Vector(number as u16))
    }

    /// The register's offset in a wave's *frame*, the memory that holds all of its registers.
    /// Vector registers are aligned to cache lines.
    pub fn offset(self, lanes: usize) -> usize {
        match self {
            Register::Scalar(number) => 4 * usize::from(number),
            Register::Vector(number) => 4 * (SCALAR_COUNT + lanes * usize::from(number)),
        }
    }
}

impl std::fmt::Display for Register {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Register::Scalar(VCC) => write!(f, "vcc_lo"),
            Register::Scalar(number) if number == VCC + 1 => write!(f, "vcc_hi"),
            Register::Scalar(number) => write!(f, "s{number}"),
            Register::Vector(number) => write!(f, "v{number}"),
        }
    }
}

const WORDS: usize = (SCALAR_COUNT + MAX_VECTOR_COUNT) / 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet([u64; WORDS]);

impl RegisterSet {
    pub const ALL: Self = Self([u64::MAX; WORDS]);
    pub const VECTORS: Self = {
        let mut words = [u64::MAX; WORDS];
        (words[0], words[1]) = (0, 0);
        Self(words)
    };

    pub fn insert(&mut self, register: Register) {
        self.0[register.index() / 64] |= 1 << (register.index() % 64);
    }

    pub fn contains(&self, register: Register) -> bool {
        self.0[register.index() / 64] >> (register.index() % 64) & 1 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        self.0.into_iter().enumerate().flat_map(|(position, mut word)| {
            std::iter::from_fn(move || {
                if word == 0 {
                    return None;
                }
                let bit = word.trailing_zeros() as usize;
                word &= word - 1;
                Some(Register::at(position * 64 + bit))
            })
        })
    }

    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = Self::default();
        for register in registers {
            set.insert(register);
        }
        set
    }
}

impl BitOr for RegisterSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }
}

impl BitOrAssign for RegisterSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }
}

impl Sub for RegisterSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a & !b)
    }
}
