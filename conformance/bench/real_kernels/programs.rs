//! The applications' programs, each with the options that the application gives an AMD GPU.

use std::path::{Path, PathBuf};

pub struct RealProgram {
    pub application: &'static str,
    /// Such as `darktable/basic`.
    pub name: String,
    pub file: PathBuf,
    pub options: String,
    /// The size of a launch, and of its groups.
    pub range: [[usize; 2]; 2],
}

/// A fast hash with each attack, and slow hashes of several kinds. Each has its mode, and the
/// number of words in its digest.
const HASHCAT: [(&str, u32, u32); 8] = [
    ("m00000_a0-optimized", 0, 4),
    ("m00000_a3-optimized", 0, 4),
    ("m00100_a3-optimized", 100, 5),
    ("m01400_a3-optimized", 1400, 8),
    ("m01700_a3-optimized", 1700, 16),
    ("m01000_a1-pure", 1000, 4),
    ("m03200-pure", 3200, 6),
    ("m10900-pure", 10900, 32),
];

pub fn all(kernels: &Path) -> Result<Vec<RealProgram>, String> {
    let mut programs = darktable(&kernels.join("darktable"))?;
    programs.extend(HASHCAT.map(|program| hashcat(&kernels.join("hashcat"), program)));
    Ok(programs)
}

fn darktable(folder: &Path) -> Result<Vec<RealProgram>, String> {
    let list = folder.join("programs.conf");
    let list = std::fs::read_to_string(&list)
        .map_err(|error| format!("cannot read {}: {error}", list.display()))?;
    let files = list.lines().filter_map(|line| line.split_whitespace().next());
    let programs = files.filter_map(|file| {
        Some(RealProgram {
            application: "darktable",
            name: format!("darktable/{}", file.strip_suffix(".cl")?),
            file: folder.join(file),
            options: format!("-w -cl-fast-relaxed-math -DAMD=1 -I{}", folder.display()),
            range: [[32, 32], [16, 16]],
        })
    });
    Ok(programs.collect())
}

fn hashcat(folder: &Path, (name, mode, digest_words): (&str, u32, u32)) -> RealProgram {
    let attack = name.split_once("_a").map(|(_, rest)| &rest[..1]);
    let (is_fast, attack) = (attack.is_some(), attack.unwrap_or("0"));
    let definitions = format!(
        "KERNEL_STATIC INCLUDE_PATH={} XM2S(x)=#x M2S(x)=XM2S(x) LOCAL_MEM_TYPE=1 VENDOR_ID=1 \
         CUDA_ARCH=0 HAS_VPERM=1 HAS_VADD3=1 HAS_VBFE=1 VECT_SIZE=1 DEVICE_TYPE=4 DGST_R0=0 \
         DGST_R1=3 DGST_R2=2 DGST_R3=1 DGST_ELEM={digest_words} KERN_TYPE={mode} ATTACK_EXEC={} \
         ATTACK_KERN={attack} ATTACK_MODE={attack} FIXED_LOCAL_SIZE=8 FIXED_LOCAL_SIZE_COMP=8",
        folder.display(),
        if is_fast { 11 } else { 10 },
    );
    let options = definitions.split(' ').map(|definition| format!("-D{definition} "));
    RealProgram {
        application: "hashcat",
        name: format!("hashcat/{name}"),
        file: folder.join(format!("{name}.cl")),
        options: options.collect::<String>() + "-w",
        range: [[64, 1], [64, 1]],
    }
}
