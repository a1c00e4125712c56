//! The environment variables that the emulator reads.

use std::env;
use std::sync::Arc;

use ochre_shader::{CodeStore, Processor};

use crate::device::{Arrangement, Board};

const DEFAULT_GPU: &str = "gfx1030";
const MAX_GPUS: usize = 16;

#[derive(Default)]
pub struct Settings {
    pub boards: Vec<Board>,
    pub strict: bool,
    /// Whether to keep the totals of `counts`.
    pub counts: bool,
    /// Whether to also report how many instructions each dispatch executes.
    pub reports_instructions: bool,
    pub avoids_avx512: bool,
    /// Where compiled host code is kept, unless the cache is off.
    pub code_store: Option<Arc<CodeStore>>,
}

impl Settings {
    pub fn for_hsa_front() -> Result<Self, String> {
        Self::read("OCHRE_EMULATE")
    }

    pub fn for_kfd_front() -> Result<Self, String> {
        Self::read("OCHRE_KFD_GPUS")
    }

    fn read(list_variable: &str) -> Result<Self, String> {
        let has = |name, wanted: &str| env::var_os(name).is_some_and(|value| value == wanted);
        let (strict, reports_instructions) = (has("OCHRE_STRICT", "1"), has("OCHRE_COUNT", "1"));
        let counts = reports_instructions || has("OCHRE_COUNT", "totals");
        let list = env::var_os(list_variable)
            .filter(|list| !list.is_empty())
            .unwrap_or(DEFAULT_GPU.into());
        let boards = parse_list(&list.to_string_lossy(), strict)
            .map_err(|why| format!("{list_variable}: {why}"))?;
        let avoids_avx512 = has("OCHRE_VECTORS", "avx2");
        let code_store = ochre_cache::root().and_then(|root| CodeStore::open(&root)).map(Arc::new);
        Ok(Self { boards, strict, counts, reports_instructions, avoids_avx512, code_store })
    }
}

fn parse_list(list: &str, strict: bool) -> Result<Vec<Board>, String> {
    if list == "off" {
        return Ok(Vec::new());
    }
    if list.split(',').count() > MAX_GPUS {
        return Err(format!("at most {MAX_GPUS} GPUs can be emulated"));
    }
    list.split(',')
        .enumerate()
        .map(|(index, entry)| parse_entry(index, entry.trim(), strict))
        .collect()
}

fn parse_entry(index: usize, entry: &str, strict: bool) -> Result<Board, String> {
    let mut words = entry.split(':');
    let name = words.next().unwrap_or_default();
    let (mut arrangement, mut has_link_atomics, mut has_hmm) = (None, true, false);
    for suffix in words {
        let chosen = match suffix {
            "no-atomics" => {
                has_link_atomics = false;
                continue;
            }
            "hmm" => {
                has_hmm = true;
                continue;
            }
            "small-bar" => Arrangement::SmallBar,
            "large-bar" => Arrangement::LargeBar,
            "apu" => Arrangement::Apu,
            _ => {
                return Err(format!(
                    "`{suffix}` is none of small-bar, large-bar, apu, no-atomics and hmm"
                ));
            }
        };
        if arrangement.replace(chosen).is_some() {
            return Err(format!("`{entry}` arranges its memory in more than one way"));
        }
    }
    let default = if strict { Arrangement::SmallBar } else { Arrangement::LargeBar };
    let arrangement = arrangement.unwrap_or(default);
    let processor = Processor::named(name).ok_or_else(|| {
        let known: Vec<_> = Processor::ALL.iter().map(|processor| processor.name).collect();
        format!("cannot emulate `{name}`; the choices are {}", known.join(", "))
    })?;
    Ok(Board { index, processor, arrangement, has_link_atomics, has_hmm })
}
