//! The report of `ochre run --check`.

use std::collections::{BTreeMap, BTreeSet};

use ochre_analysis::journal::{Entry, Mistake, MistakeKind, Place, StoppedWaves};
use ochre_analysis::sites::Site;
use serde_json::json;

use super::kernels::{KernelId, Kernels};
use super::{Reader, Report, counted};
use crate::Result;

/// The kind, the kernel, the object, and the lines in order.
type MistakeKey = (MistakeKind, Option<String>, Option<String>, Vec<(String, u32)>);

#[derive(Default)]
pub struct Check {
    time_limit: Option<f64>,
    /// In the order in which they were first made.
    mistakes: Vec<Mistake>,
    positions: BTreeMap<MistakeKey, usize>,
    checked_launches: u64,
    /// The processes that are about to lose a device to the time limit.
    stopped: BTreeSet<u32>,
    gaps: BTreeSet<String>,
}

impl Check {
    pub fn new(time_limit: Option<f64>, is_emulated: bool) -> Self {
        let gap = "only bounds were checked; add --gpu to look for races on the emulator";
        let gaps = (!is_emulated).then(|| gap.into()).into_iter().collect();
        Self { time_limit, gaps, ..Self::default() }
    }

    fn add(&mut self, mistake: Mistake) {
        let line = |place: &Place| (place.site.file.clone(), place.site.line);
        let mut lines: Vec<_> = mistake.places.iter().map(line).collect();
        lines.sort();
        let key = (mistake.kind, mistake.kernel.clone(), mistake.object.clone(), lines);
        let position = *self.positions.entry(key).or_insert(self.mistakes.len());
        match self.mistakes.get_mut(position) {
            Some(known) => known.count += mistake.count,
            None => self.mistakes.push(mistake),
        }
    }
}

/// One place for each line where waves are.
fn places_of(
    waves: &[StoppedWaves],
    (kernel, base): &(KernelId, u64),
    kernels: &mut Kernels,
) -> Vec<Place> {
    let code = kernels.disassemble(kernel).unwrap_or_default();
    let mut lines = BTreeMap::new();
    for waves in waves {
        let (before, after) = code.split_at(waves.address.wrapping_sub(*base));
        let line = match waves.are_at_barrier {
            true => before.iter().rev().find_map(|it| it.line.clone()),
            false => after.iter().find_map(|it| it.line.clone()),
        };
        let (file, line) = line.map_or(("<source>".into(), 0), |line| (line.file, line.number));
        lines.entry((file, line, waves.are_at_barrier)).or_insert((0, waves)).0 += waves.count;
    }
    let place = |((file, line, at_barrier), (count, first)): (_, (u64, &StoppedWaves))| {
        let state = if at_barrier { "at a barrier" } else { "running" };
        let action = format!("{} {state}", counted(count, "wave", "waves"));
        let [work_item, work_group] =
            [first.local_id, first.group].map(|id| id.map(u64::from).to_vec());
        Place { site: Site { file, line, action }, work_item, work_group }
    };
    lines.into_iter().map(place).collect()
}

fn describe(mistake: &Mistake) -> String {
    let kind = json!(mistake.kind);
    let kernel =
        mistake.kernel.as_ref().map_or(String::new(), |name| format!(" in kernel `{name}`"));
    let times = counted(mistake.count, "time", "times");
    let kind = kind.as_str().unwrap_or_default();
    let mut text = format!("ochre: {kind}{kernel}, {times}: {}\n", mistake.message);
    for Place { site: Site { file, line, action }, work_item, work_group } in &mistake.places {
        let who = match mistake.kind {
            MistakeKind::TimeLimit => format!(", the first at local id {work_item:?}"),
            _ => format!(" by work-item {work_item:?}"),
        };
        let line = if *line == 0 { "?".into() } else { line.to_string() };
        text += &format!("  {file}:{line}: {action}{who} of work-group {work_group:?}\n");
    }
    text
}

impl Reader for Check {
    fn read(&mut self, process: u32, entry: Entry, kernels: &mut Kernels) {
        let once = |kind, kernel, message, places| Mistake {
            kind,
            kernel,
            object: None,
            message,
            places,
            count: 1,
        };
        match entry {
            Entry::Mistake(mistake) => self.add(*mistake),
            Entry::Launch(launch) if launch.is_checked => self.checked_launches += 1,
            Entry::Launch(launch) => {
                self.gaps.extend(kernels.find(process, launch.kernel).map(|(kernel, _)| {
                    format!("`{}` was not checked, because it came as machine code", kernel.name)
                }));
            }
            Entry::Stopped { kernel, waves } => {
                self.stopped.insert(process);
                let kernel = kernels.find(process, kernel);
                let places =
                    kernel.as_ref().map_or(Vec::new(), |it| places_of(&waves, it, kernels));
                let message =
                    format!("it did not end in {} s", self.time_limit.unwrap_or_default());
                self.add(once(MistakeKind::TimeLimit, kernel.map(|it| it.0.name), message, places));
            }
            Entry::Loss(message) if !self.stopped.remove(&process) => {
                self.add(once(MistakeKind::DeviceLost, None, message, Vec::new()));
            }
            Entry::Gap(gap) => _ = self.gaps.insert(gap),
            _ => {}
        }
    }

    fn report(self: Box<Self>, _: &mut Kernels) -> Result<Report> {
        let Self { mistakes, checked_launches, gaps, .. } = *self;
        let mut text: String = mistakes.iter().map(describe).collect();
        text.extend(gaps.iter().map(|gap| format!("ochre: note: {gap}\n")));
        let found = match mistakes.len() {
            0 => "no mistakes".into(),
            count => counted(count as u64, "mistake", "mistakes"),
        };
        let launches = counted(checked_launches, "checked launch", "checked launches");
        text += &format!("ochre: {found}; {launches} completed\n");
        let json =
            json!({"mistakes": mistakes, "checked_launches": checked_launches, "notes": gaps});
        Ok(Report { text, json, is_failure: !mistakes.is_empty() })
    }
}
