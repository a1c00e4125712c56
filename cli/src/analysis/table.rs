//! A profile as a person reads it.

use super::profile::{KernelRow, LineRow, TransferRow, Work};

/// The JSON has them all.
const MOST_LINES: usize = 8;
const LONGEST_TEXT: usize = 72;
const WORK_TITLES: [&str; 6] =
    ["cost", "instructions", "active lanes", "transactions", "fewest", "bank conflicts"];

/// The first column is flush left, and so is one with no title.
fn table(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let titles: Vec<String> = titles.iter().map(|&title| title.into()).collect();
    let rows: Vec<_> = [titles].into_iter().chain(rows).collect();
    let mut lines = vec![String::new(); rows.len()];
    for column in 0..rows[0].len() {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let is_left = column == 0 || rows[0][column].is_empty();
        for (line, cell) in lines.iter_mut().zip(rows.iter().map(|row| &row[column])) {
            *line +=
                &if is_left { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") };
        }
    }
    lines.iter().fold("\n".into(), |text, line| text + line.trim_end() + "\n")
}

fn milliseconds(nanoseconds: u64) -> String {
    format!("{:.3}", nanoseconds as f64 / 1e6)
}

fn kernel_cells(kernel: &KernelRow) -> Vec<String> {
    let product = |sizes: &[u32]| sizes.iter().map(u32::to_string).collect::<Vec<_>>().join("x");
    let (sizes, occupancy) = (&kernel.sizes[0], &kernel.occupancy);
    vec![
        kernel.name.clone(),
        kernel.launches.to_string(),
        product(&sizes.global_size) + if kernel.sizes.len() > 1 { " etc." } else { "" },
        product(&sizes.local_size),
        milliseconds(kernel.nanoseconds),
        kernel.vgprs.to_string(),
        kernel.sgprs.to_string(),
        sizes.local_bytes.to_string(),
        kernel.scratch_bytes.to_string(),
        format!("{} of {}", occupancy.waves_per_simd, occupancy.most_waves_per_simd),
    ]
}

fn work_cells(label: String, work: &Work) -> Vec<String> {
    let lanes = (100 * work.active_lanes).checked_div(work.lanes);
    vec![
        label,
        work.cost.to_string(),
        work.instructions.to_string(),
        lanes.map_or("-".into(), |percent| format!("{percent}%")),
        work.memory.transactions.to_string(),
        work.memory.fewest_transactions.to_string(),
        work.memory.bank_conflicts.to_string(),
    ]
}

fn line_cells(row: &LineRow) -> Vec<String> {
    let label = if row.line == 0 { "no line".into() } else { format!("{}:{}", row.file, row.line) };
    let mut cells = work_cells(label, &row.work);
    cells.push(row.text.chars().take(LONGEST_TEXT).collect());
    cells
}

pub fn render(kernels: &[KernelRow], transfers: &[TransferRow]) -> String {
    let titles = [
        "kernel",
        "launches",
        "global size",
        "local size",
        "time (ms)",
        "VGPRs",
        "SGPRs",
        "LDS",
        "scratch",
        "occupancy",
    ];
    let mut text = match kernels {
        [] => "\nNo kernel ran.\n".into(),
        _ => table(&titles, kernels.iter().map(kernel_cells)),
    };
    if !transfers.is_empty() {
        let cells = |row: &TransferRow| {
            let time = milliseconds(row.nanoseconds);
            vec![row.kind.clone(), row.count.to_string(), row.bytes.to_string(), time]
        };
        text += &table(&["transfer", "count", "bytes", "time (ms)"], transfers.iter().map(cells));
    }
    let totals: Vec<_> = kernels
        .iter()
        .filter_map(|it| Some(work_cells(it.name.clone(), it.work.as_ref()?)))
        .collect();
    if !totals.is_empty() {
        text += "\nThose times are the emulator's. To compare kernels for a GPU, go by the cost.\n";
        text += &table(&[&["kernel"], &WORK_TITLES[..]].concat(), totals);
    }
    for kernel in kernels.iter().filter(|kernel| kernel.lines.iter().any(|row| row.line != 0)) {
        let titles = [&[kernel.name.as_str()], &WORK_TITLES[..], &[""]].concat();
        text += &table(&titles, kernel.lines.iter().take(MOST_LINES).map(line_cells));
    }
    text
}
