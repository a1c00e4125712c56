//! The AMD GPUs that the kernel shows.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;

use ochre_hsa::GpuProperties;

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";
const AMD_VENDOR_ID: u64 = 0x1002;
const CAPABILITY_DOORBELL_TYPE_SHIFT: u32 = 12;
/// Vega and every later GPU have doorbells of this type.
const DOORBELL_TYPE_2_0: u64 = 2;

#[derive(Debug)]
pub(super) struct Node {
    /// Such as `gfx1030`. Old kernels do not say, and then it is `GPU`.
    pub name: String,
    /// The PCI domain, and the bus, device and function.
    pci_address: (u32, u32),
    pub is_older_than_vega: bool,
    pub is_apu: bool,
}

impl Node {
    pub fn is(&self, agent: &GpuProperties) -> bool {
        self.pci_address == (agent.pci_domain, agent.pci_location)
    }
}

/// The GPUs that this process may use. Fails, with the cause and the cure, if there are only
/// others.
pub(super) fn gpus() -> Result<Vec<Node>, String> {
    let mut nodes: Vec<u32> = fs::read_dir(TOPOLOGY)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    nodes.sort_unstable();
    let (mut gpus, mut obstacle) = (Vec::new(), None);
    for found in nodes.into_iter().filter_map(|node| read_node(node).transpose()) {
        match found {
            Ok(gpu) => gpus.push(gpu),
            Err(cause) => obstacle = obstacle.or(Some(cause)),
        }
    }
    obstacle.filter(|_| gpus.is_empty()).map_or(Ok(gpus), Err)
}

/// `Ok(None)` for a node that is no AMD GPU.
fn read_node(node: u32) -> Result<Option<Node>, String> {
    let properties = match fs::read_to_string(format!("{TOPOLOGY}/{node}/properties")) {
        Ok(properties) => properties,
        // The kernel hides a GPU's properties from a container that was not given the GPU.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(
                "an AMD GPU is hidden from this container; pass /dev/kfd and /dev/dri into it"
                    .into(),
            );
        }
        Err(_) => return Ok(None),
    };
    let property = |name: &str| {
        let value = properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.and_then(|value| value.trim().parse::<u64>().ok()).unwrap_or(0)
    };
    if property("simd_count") == 0 || property("vendor_id") != AMD_VENDOR_ID {
        return Ok(None);
    }
    open_device("/dev/kfd")?;
    let render_node = open_device(&format!("/dev/dri/renderD{}", property("drm_render_minor")))?;
    let doorbell_type = property("capability") >> CAPABILITY_DOORBELL_TYPE_SHIFT & 3;
    Ok(Some(Node {
        name: match property("gfx_target_version") {
            0 => "GPU".into(),
            number => format!("gfx{}{:x}{:x}", number / 10000, number / 100 % 100, number % 100),
        },
        pci_address: (property("domain") as u32, property("location_id") as u32),
        is_older_than_vega: doorbell_type < DOORBELL_TYPE_2_0,
        is_apu: is_apu(&render_node),
    }))
}

fn open_device(path: &str) -> Result<File, String> {
    File::options().read(true).write(true).open(path).map_err(|error| {
        let cure = match error.kind() {
            ErrorKind::PermissionDenied => {
                "join its group (`sudo usermod -aG render $USER`) and log in again"
            }
            _ => "load the amdgpu module or, in a container, pass /dev/kfd and /dev/dri into it",
        };
        format!("an AMD GPU is present, but {path} cannot be opened ({}); {cure}", error.kind())
    })
}

/// Asks the kernel, because ROCr 5 has no flag for an APU, and ROCr 6.1 sets it for only a few.
fn is_apu(render_node: &File) -> bool {
    const DRM_IOCTL_AMDGPU_INFO: libc::Ioctl = 0x4020_6445;
    const AMDGPU_INFO_DEV_INFO: u32 = 0x16;
    const AMDGPU_IDS_FLAGS_FUSION: u64 = 1;

    /// `drm_amdgpu_info`.
    #[repr(C)]
    struct Request {
        answer: *mut Answer,
        answer_size: u32,
        query: u32,
        arguments: [u32; 4],
    }

    /// The head of `drm_amdgpu_info_device`.
    #[repr(C)]
    #[derive(Default)]
    struct Answer {
        earlier_fields: [u64; 17],
        ids_flags: u64,
    }

    let mut answer = Answer::default();
    let mut request = Request {
        answer: &mut answer,
        answer_size: size_of::<Answer>() as u32,
        query: AMDGPU_INFO_DEV_INFO,
        arguments: [0; 4],
    };
    // SAFETY: the request has the kernel's layout, and the kernel writes at most `answer_size`.
    let status =
        unsafe { libc::ioctl(render_node.as_raw_fd(), DRM_IOCTL_AMDGPU_INFO, &raw mut request) };
    status == 0 && answer.ids_flags & AMDGPU_IDS_FLAGS_FUSION != 0
}
