//! Draws the emulator's speed relative to PoCL's, as bars on a logarithmic axis.

const ROW: usize = 20;
const WIDTH: usize = 720;
/// The x coordinate of a ratio of 1.
const PARITY: f64 = 270.0;
/// How far each doubling of the ratio moves a bar's end.
const DOUBLING: f64 = 44.0;
const DOUBLINGS: std::ops::RangeInclusive<i32> = -3..=9;

/// Each bar is a benchmark's name and its ratio.
pub fn svg(bars: &[(&str, f64)]) -> String {
    let (top, bottom) = (2 * ROW, (bars.len() + 2) * ROW);
    let title = "The emulator's speed relative to PoCL's. Right of 1× is faster.";
    let mut shapes = format!(
        r#"<rect width="100%" height="100%" fill="white"/>
<text x="12" y="{ROW}" font-weight="bold">{title}</text>
"#
    );
    for doublings in DOUBLINGS {
        let x = PARITY + f64::from(doublings) * DOUBLING;
        let colour = if doublings == 0 { "#444" } else { "#ddd" };
        let y = bottom + ROW;
        let ratio = format!("{}{}", if doublings < 0 { "1/" } else { "" }, 1 << doublings.abs());
        shapes += &format!(r#"<path d="M{x} {top}V{bottom}" stroke="{colour}"/>"#);
        shapes += &format!("<text x=\"{x}\" y=\"{y}\" text-anchor=\"middle\">{ratio}×</text>\n");
    }
    for (index, (name, ratio)) in bars.iter().enumerate() {
        let length = ratio.log2().clamp(f64::from(*DOUBLINGS.start()), f64::from(*DOUBLINGS.end()))
            * DOUBLING;
        let y = top + index * ROW + ROW / 2;
        let label = PARITY + length.max(0.0) + 5.0;
        let colour = if *ratio < 1.0 { "#777" } else { "#c72" };
        shapes += &format!(
            r#"<path d="M{PARITY} {y}h{length:.0}" stroke="{colour}" stroke-width="13"/>"#
        );
        shapes += &format!(r#"<text x="12" y="{y}" dy="4">{name}</text>"#);
        shapes += &format!("<text x=\"{label:.0}\" y=\"{y}\" dy=\"4\">{ratio:.1}×</text>\n");
    }
    let size = format!(r#"width="{WIDTH}" height="{}""#, bottom + 2 * ROW);
    let font = r#"font-family="sans-serif" font-size="12""#;
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {font}>\n{shapes}</svg>\n")
}
