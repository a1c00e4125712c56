//! Conversions of integers to floating point with a directed rounding.

use fastrand::Rng;

use crate::support::Expressions;

/// Each integer type, and the value that it takes from 64 bits.
type Integer = (&'static str, fn(u64) -> i128);

const INTEGERS: [Integer; 4] = [
    ("int", |bits| (bits as i32).into()),
    ("uint", |bits| (bits as u32).into()),
    ("long", |bits| (bits as i64).into()),
    ("ulong", |bits| bits.into()),
];

/// Rounds to that many significant bits.
fn round(value: i128, digits: u32, mode: &str) -> i128 {
    let step = 1 << (128 - value.unsigned_abs().leading_zeros()).saturating_sub(digits);
    let down = value.div_euclid(step) * step;
    let goes_up = down != value && (mode == "rtp" || (mode == "rtz" && value < 0));
    if goes_up { down + step } else { down }
}

#[test]
fn integers_round_in_the_direction_asked_for() {
    let mut rng = Rng::with_seed(1);
    let near_powers = (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    let magnitudes = near_powers.chain((0..500).map(|_| rng.u64(..) >> rng.u8(0..64)));
    let arguments: Vec<_> = magnitudes.flat_map(|x| [[x, 0], [x.wrapping_neg(), 0]]).collect();
    let mut cases = Vec::new();
    for (real, digits) in [("float", 24), ("double", 53)] {
        for (integer, value_of) in INTEGERS {
            for mode in ["rtz", "rtp", "rtn"] {
                let expression = format!("convert_{real}3_{mode}(({integer}3)(y, y, x)).z");
                cases.push((expression, value_of, digits, mode));
            }
        }
    }
    let expressions = Expressions::new("ulong", "double", cases.iter().map(|case| &*case.0), "");
    for (number, (expression, value_of, digits, mode)) in cases.iter().enumerate() {
        let results = expressions.evaluate::<_, f64>(number, &arguments);
        for ([x, _], got) in arguments.iter().zip(results) {
            let want = round(value_of(*x), *digits, mode) as f64;
            assert_eq!(got.to_bits(), want.to_bits(), "{expression} at {x:#x} is {got}");
        }
    }
}
