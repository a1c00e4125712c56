//! OpenCL C's conversion specifications: `%[flags][width][.precision][vector][length]specifier`.

use std::ffi::{CString, c_char, c_int};

use half::f16;

use super::until_zero;

/// The largest width or precision. C requires only 4095.
const MAX_WIDTH: u32 = 65_535;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatPiece<'a> {
    Text(&'a [u8]),
    Conversion(Conversion<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion<'a> {
    /// Flags, width and precision, as C spells them.
    layout: &'a [u8],
    lanes: usize,
    /// The size that the length modifier gives an integer.
    integer_size: usize,
    specifier: u8,
}

/// Splits a format into text and conversions. A conversion that OpenCL C does not have is printed
/// as text.
pub fn pieces(mut format: &[u8]) -> impl Iterator<Item = FormatPiece<'_>> {
    std::iter::from_fn(move || {
        let (piece, rest) = match format {
            [] => return None,
            [b'%', b'%', rest @ ..] => (FormatPiece::Text(b"%"), rest),
            [b'%', rest @ ..] => match Conversion::parse(rest) {
                Some((conversion, rest)) => (FormatPiece::Conversion(conversion), rest),
                None => (FormatPiece::Text(b"%"), rest),
            },
            _ => {
                let (text, rest) = split_while(format, |byte| byte != b'%');
                (FormatPiece::Text(text), rest)
            }
        };
        format = rest;
        Some(piece)
    })
}

fn split_while(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|&&byte| belongs(byte)).count())
}

fn split_number(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = split_while(bytes, |byte| byte.is_ascii_digit());
    let append = |value: u32, digit: &u8| {
        Some(value * 10 + u32::from(digit - b'0')).filter(|&v| v <= MAX_WIDTH)
    };
    Some((digits.iter().try_fold(0, append)?, rest))
}

impl<'a> Conversion<'a> {
    fn parse(text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (_flags, rest) = split_while(text, |byte| b"-+ #0".contains(&byte));
        let (_width, rest) = split_number(rest)?;
        let (_precision, rest) = rest.strip_prefix(b".").map_or(Some((0, rest)), split_number)?;
        let layout = &text[..text.len() - rest.len()];
        let (lanes, rest) = match rest.strip_prefix(b"v") {
            Some(rest) => {
                split_number(rest).filter(|(lanes, _)| [2, 3, 4, 8, 16].contains(lanes))?
            }
            None => (1, rest),
        };
        let (length, rest) = split_while(rest, |byte| b"hlzt".contains(&byte));
        let integer_size = match length {
            b"hh" => 1,
            b"h" => 2,
            b"" | b"hl" => 4,
            b"l" | b"ll" | b"z" | b"t" => 8,
            _ => return None,
        };
        let (&specifier, rest) =
            rest.split_first().filter(|(byte, _)| b"diouxXfFeEgGaAcsp".contains(byte))?;
        Some((Self { layout, lanes: lanes as usize, integer_size, specifier }, rest))
    }

    pub fn is_string(&self) -> bool {
        self.specifier == b's'
    }

    /// Appends the argument as text. One of the wrong size prints a wrong value, but is never read
    /// past its end.
    pub(super) fn render(&self, argument: &[u8], output: &mut Vec<u8>) {
        if self.is_string() {
            let text = CString::new(until_zero(argument)).expect("it was cut at the first zero");
            let format = self.c_format(b"s");
            // SAFETY: the format has one conversion, which takes a string.
            return append(output, |to, room| unsafe {
                libc::snprintf(to, room, format.as_ptr(), text.as_ptr())
            });
        }
        let lane_size = (argument.len() / self.lanes.next_power_of_two()).clamp(1, 8);
        for (index, lane) in argument.chunks_exact(lane_size).take(self.lanes).enumerate() {
            if index > 0 {
                output.push(b',');
            }
            let mut bits = [0; 8];
            bits[..lane_size].copy_from_slice(lane);
            self.render_number(u64::from_le_bytes(bits), lane_size, output);
        }
    }

    fn render_number(&self, bits: u64, size: usize, output: &mut Vec<u8>) {
        let unused_bits = 64 - 8 * size.min(self.integer_size);
        let (format, integer) = match self.specifier {
            b'd' | b'i' => (self.c_format(b"lld"), (bits << unused_bits) as i64 >> unused_bits),
            b'o' | b'u' | b'x' | b'X' => (
                self.c_format(&[b'l', b'l', self.specifier]),
                (bits << unused_bits >> unused_bits) as i64,
            ),
            b'c' | b'p' => (self.c_format(&[self.specifier]), bits as i64),
            _ => {
                let value = match size {
                    2 => f16::from_bits(bits as u16).into(),
                    4 => f32::from_bits(bits as u32).into(),
                    _ => f64::from_bits(bits),
                };
                let format = self.c_format(&[self.specifier]);
                // SAFETY: the format has one conversion, which takes a double.
                return append(output, |to, room| unsafe {
                    libc::snprintf(to, room, format.as_ptr(), value)
                });
            }
        };
        // SAFETY: the format has one conversion, which reads one integer register and follows no
        // pointer.
        append(output, |to, room| unsafe { libc::snprintf(to, room, format.as_ptr(), integer) });
    }

    fn c_format(&self, specifier: &[u8]) -> CString {
        CString::new([b"%", self.layout, specifier].concat()).expect("a layout holds no zero")
    }
}

/// Appends what `print`, a call of `snprintf`, writes.
fn append(output: &mut Vec<u8>, print: impl Fn(*mut c_char, usize) -> c_int) {
    let start = output.len();
    let length = usize::try_from(print(std::ptr::null_mut(), 0)).unwrap_or_default();
    output.resize(start + length + 1, 0);
    print(output[start..].as_mut_ptr().cast(), length + 1);
    output.pop();
}

/// Runs `work` with a point as the decimal separator, whatever locale the application chose.
pub(super) fn in_c_locale(work: impl FnOnce()) {
    // SAFETY: the locale is this thread's alone, and is freed only once it is out of use. "C"
    // always exists.
    unsafe {
        let locale = libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), std::ptr::null_mut());
        let previous = libc::uselocale(locale);
        work();
        libc::uselocale(previous);
        libc::freelocale(locale);
    }
}
