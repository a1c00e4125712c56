//! How the kernel describes the machine: the topology folder, and what libdrm reads from a render
//! node.

use std::collections::BTreeMap;
use std::fmt::Write;

use bytemuck::{Pod, Zeroable};

use crate::device::{Arrangement, Board, scheduler};

const AMD_VENDOR_ID: u64 = 0x1002;
const FIRST_RENDER_MINOR: u64 = 200;

const HEAP_SYSTEM: u64 = 0;
const HEAP_VISIBLE_VRAM: u64 = 1;
const HEAP_HIDDEN_VRAM: u64 = 2;
const CACHE_OF_COMPUTE_UNIT_DATA: u64 = 1 | 8;

const LINK_PCIE: u64 = 2;
const LINK_ENABLED: u64 = 1;
const LINK_NOT_COHERENT: u64 = 2;
const LINK_WITHOUT_ATOMICS: u64 = 4 | 8;

const IDS_FLAG_FUSION: u64 = 1;

const CAPABILITY_DOORBELL_TYPE_SHIFT: u32 = 12;
const CAPABILITY_DOUBLE_MAPPED_RINGS: u64 = 1 << 14;
const CAPABILITY_SRAM_ECC: u64 = 1 << 26;
const CAPABILITY_SVM_REQUESTS: u64 = 1 << 27;

pub fn render_minor(board: &Board) -> u64 {
    FIRST_RENDER_MINOR + board.index as u64
}

#[derive(Default)]
struct Folder(BTreeMap<String, String>);

impl Folder {
    fn add(&mut self, path: String, properties: &[(&str, u64)]) {
        let text = self.0.entry(path).or_default();
        for (name, value) in properties {
            writeln!(text, "{name} {value}").expect("a string has room");
        }
    }

    fn add_node(&mut self, node: u32, gpu_id: u32, name: &str, (heap, size): (u64, u64)) {
        self.0.insert(format!("/nodes/{node}/gpu_id"), format!("{gpu_id}\n"));
        self.0.insert(format!("/nodes/{node}/name"), format!("{name}\n"));
        self.add(format!("/nodes/{node}/properties"), &[("mem_banks_count", 1)]);
        let (width, clock) = (Board::MEMORY_BUS_BITS.into(), Board::MEMORY_CLOCK_MHZ.into());
        let bank = [
            ("heap_type", heap),
            ("size_in_bytes", size),
            ("flags", 0),
            ("width", width),
            ("mem_clk_max", clock),
        ];
        self.add(format!("/nodes/{node}/mem_banks/0/properties"), &bank);
    }

    /// `kind` is `io_links`, or `p2p_links` for those between GPUs. Each target is a node, and
    /// whether the link to it carries atomics.
    fn add_links(&mut self, from: u32, kind: &str, targets: Vec<(u32, bool)>) {
        self.add(
            format!("/nodes/{from}/properties"),
            &[(&format!("{kind}_count"), targets.len() as u64)],
        );
        for (index, (to, has_atomics)) in targets.into_iter().enumerate() {
            let flags = LINK_ENABLED
                | if to == 0 { 0 } else { LINK_NOT_COHERENT }
                | if has_atomics { 0 } else { LINK_WITHOUT_ATOMICS };
            let weight = if from == 0 || to == 0 { 20 } else { 40 };
            let (from_node, to_node) = (("node_from", from.into()), ("node_to", to.into()));
            let link =
                [("type", LINK_PCIE), from_node, to_node, ("weight", weight), ("flags", flags)];
            self.add(format!("/nodes/{from}/{kind}/{index}/properties"), &link);
        }
    }

    fn add_gpu(&mut self, board: &Board, boards: &[Board]) {
        let (node, processor) = (board.node(), board.processor);
        let heap = if board.vram_is_visible() { HEAP_VISIBLE_VRAM } else { HEAP_HIDDEN_VRAM };
        self.add_node(node, board.gpu_id(), processor.name, (heap, Board::VRAM_BYTES));
        self.add_links(node, "io_links", vec![(0, board.has_atomics_to(None))]);
        let peers =
            boards.iter().filter(|peer| peer.index != board.index && peer.shares_with(board));
        let peers = peers.map(|peer| (peer.node(), board.has_atomics_to(Some(peer))));
        self.add_links(node, "p2p_links", peers.collect());

        let first_simd = (0x8000_0000 + 0x1000 * node).into();
        for (index, bytes) in Board::CACHE_BYTES.into_iter().enumerate() {
            let cache = [
                ("processor_id_low", first_simd),
                ("level", index as u64 + 1),
                ("size", u64::from(bytes) >> 10),
                ("cache_line_size", Board::CACHE_LINE_BYTES.into()),
                ("type", CACHE_OF_COMPUTE_UNIT_DATA),
            ];
            self.add(format!("/nodes/{node}/caches/{index}/properties"), &cache);
        }

        let [major, minor, stepping] = processor.version.map(u64::from);
        let doorbells = if major >= 9 {
            2 << CAPABILITY_DOORBELL_TYPE_SHIFT
        } else {
            1 << CAPABILITY_DOORBELL_TYPE_SHIFT | CAPABILITY_DOUBLE_MAPPED_RINGS
        };
        let ecc = if board.sramecc() == Some(true) { CAPABILITY_SRAM_ECC } else { 0 };
        let svm = if board.has_hmm { CAPABILITY_SVM_REQUESTS } else { 0 };
        let properties = [
            ("cpu_cores_count", 0),
            ("simd_count", (board.compute_units() * processor.simds_per_compute_unit).into()),
            ("caches_count", Board::CACHE_BYTES.len() as u64),
            ("simd_id_base", first_simd),
            ("max_waves_per_simd", processor.waves_per_simd.into()),
            ("lds_size_in_kb", u64::from(processor.group_segment_size) >> 10),
            ("wave_front_size", processor.wave_size.into()),
            ("array_count", 1),
            ("simd_arrays_per_engine", 1),
            ("cu_per_simd_array", board.compute_units().into()),
            ("simd_per_cu", processor.simds_per_compute_unit.into()),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", major * 10000 + minor * 100 + stepping),
            ("vendor_id", AMD_VENDOR_ID),
            ("device_id", board.device_id().into()),
            ("location_id", board.location().into()),
            ("domain", 0),
            ("drm_render_minor", render_minor(board)),
            ("hive_id", 0),
            ("num_sdma_engines", 2),
            ("num_sdma_xgmi_engines", 0),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 8),
            ("max_engine_clk_fcompute", Board::CLOCK_MHZ.into()),
            ("local_mem_size", 0),
            // This firmware is old enough that ROCr expects no asynchronous scratch reclaim, and
            // new enough for ROCr's other features.
            ("fw_version", 130),
            ("sdma_fw_version", 500),
            ("capability", doorbells | ecc | svm),
            ("unique_id", board.unique_id()),
            ("num_xcc", 1),
        ];
        self.add(format!("/nodes/{node}/properties"), &properties);
    }
}

/// The text of every file, by its path inside the topology folder.
pub fn files(boards: &[Board]) -> BTreeMap<String, String> {
    let mut folder = Folder::default();
    folder.0.insert("/generation_id".into(), "1\n".into());
    folder.add(
        "/system_properties".into(),
        &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)],
    );

    folder.add_node(0, 0, "", (HEAP_SYSTEM, Board::host_memory_bytes()));
    let cpu =
        [("cpu_cores_count", scheduler::threads() as u64), ("simd_count", 0), ("caches_count", 0)];
    folder.add("/nodes/0/properties".into(), &cpu);
    folder.add_links(
        0,
        "io_links",
        boards
            .iter()
            .filter(|board| board.vram_is_visible())
            .map(|board| (board.node(), false))
            .collect(),
    );
    folder.add_links(0, "p2p_links", Vec::new());

    for board in boards {
        folder.add_gpu(board, boards);
    }
    folder.0
}

/// The head of libdrm's `amdgpu_gpu_info`, which is as much as ROCr reads.
#[repr(C)]
#[derive(Default)]
pub struct DrmInfo {
    device_id: u32,
    revisions: [u32; 2],
    family: u32,
    ids_flags: u64,
    clocks_and_pipes: [u32; 12],
    wall_clock_khz: u32,
}

pub fn drm_info(board: &Board) -> DrmInfo {
    let family = match board.major_version() {
        8 => 130,
        9 => 141,
        10 => 143,
        11 => 145,
        _ => 152,
    };
    let ids_flags = if board.arrangement == Arrangement::Apu { IDS_FLAG_FUSION } else { 0 };
    let wall_clock_khz = (Board::WALL_CLOCK_HZ / 1000) as u32;
    DrmInfo {
        device_id: board.device_id(),
        family,
        ids_flags,
        wall_clock_khz,
        ..Default::default()
    }
}

/// The head of the kernel's `drm_amdgpu_info_device`, from which libdrm fills a [`DrmInfo`].
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct DeviceInfo {
    device_id: u32,
    revisions: [u32; 3],
    family: u32,
    engines_and_arrays: [u32; 2],
    wall_clock_khz: u32,
    clocks_khz: [u64; 2],
    compute_units: u32,
    masks_and_pipes: [u32; 21],
    ids_flags: u64,
}

pub fn device_info(board: &Board) -> DeviceInfo {
    let DrmInfo { device_id, family, ids_flags, wall_clock_khz, .. } = drm_info(board);
    DeviceInfo {
        device_id,
        family,
        engines_and_arrays: [1, 1],
        wall_clock_khz,
        clocks_khz: [Board::CLOCK_MHZ, Board::MEMORY_CLOCK_MHZ].map(|mhz| 1000 * u64::from(mhz)),
        compute_units: board.compute_units(),
        ids_flags,
        ..Default::default()
    }
}
