//! Holds the definitions against AMD's and LLVM's headers, by having a C++ compiler assert each
//! fact.
//!
//! Debian 12's headers are ROCr 5.2's, which lack some newer names. With `PEERS` set, ROCr 6.3's
//! are used too, and must have them all.

use std::fmt::Write as _;
use std::io::Write as _;
use std::mem::offset_of;
use std::path::Path;
use std::process::{Command, Stdio};

use ochre_hsa_abi::*;

const HEADERS: [&str; 5] =
    ["hsa.h", "hsa_ext_amd.h", "hsa_ext_image.h", "amd_hsa_signal.h", "amd_hsa_queue.h"];
const PREAMBLE: &str = "
#include <type_traits>
#include <llvm/Support/AMDHSAKernelDescriptor.h>
using namespace llvm::amdhsa;
using u32 = uint32_t;
using u64 = uint64_t;
using usize = size_t;
using c_int = int;
using c_char = char;
using c_void = void;
template <class T> using hsa_iterate_callback_t = hsa_status_t (*)(T, void *);
using hsa_symbol_callback_t = hsa_status_t (*)(hsa_executable_t, hsa_executable_symbol_t, void *);
using hsa_allocator_t = void *(*)(size_t);
using hsa_queue_callback_t = void (*)(hsa_status_t, hsa_queue_t *, void *);
";

/// A C++ condition, and the name that the headers must have for it to apply.
type Fact = (String, String);

macro_rules! layouts {
    ($($type:ident { $($field:ident)* })*) => {
        vec![$(
            (
                stringify!($type).into(),
                format!("sizeof({}) == {}", stringify!($type), size_of::<$type>()),
            ),
            $(field_fact(stringify!($type), stringify!($field), offset_of!($type, $field)),)*
        )*]
    };
}

fn field_fact(owner: &str, field: &str, offset: usize) -> Fact {
    let field = field.trim_start_matches("r#");
    // ROCr 5.2 has other names for the queue's scratch fields.
    let needed = if owner == "amd_queue_t" { field } else { owner };
    (needed.into(), format!("offsetof({owner}, {field}) == {offset}"))
}

fn layouts() -> Vec<Fact> {
    let mut facts = layouts! {
        hsa_agent_t { handle }
        hsa_signal_t { handle }
        hsa_dim3_t { x y z }
        hsa_pitched_ptr_t { base pitch slice }
        hsa_queue_t { r#type features base_address doorbell_signal size id }
        amd_queue_t {
            hsa_queue write_dispatch_id group_segment_aperture_base_hi
            private_segment_aperture_base_hi max_cu_id max_wave_id
            max_legacy_doorbell_dispatch_id_plus_1 legacy_doorbell_lock read_dispatch_id
            read_dispatch_id_field_base_byte_offset compute_tmpring_size scratch_resource_descriptor
            scratch_backing_memory_location scratch_backing_memory_byte_size
            scratch_wave64_lane_byte_size queue_properties queue_inactive_signal
        }
        amd_signal_t { kind value event_mailbox_ptr event_id start_ts end_ts queue_ptr }
        hsa_kernel_dispatch_packet_t {
            header setup workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y
            grid_size_z private_segment_size group_segment_size kernel_object kernarg_address
            completion_signal
        }
        hsa_barrier_and_packet_t { header dep_signal completion_signal }
        hsa_barrier_or_packet_t { header dep_signal completion_signal }
        hsa_amd_barrier_value_packet_t { header signal value mask cond completion_signal }
        hsa_amd_profiling_dispatch_time_t { start end }
        hsa_amd_profiling_async_copy_time_t { start end }
        hsa_amd_memory_pool_link_info_t {
            min_latency max_latency min_bandwidth max_bandwidth atomic_support_32bit
            atomic_support_64bit coherent_support link_type numa_distance
        }
        hsa_amd_pointer_info_t {
            size r#type agentBaseAddress hostBaseAddress sizeInBytes userData agentOwner
            global_flags
        }
        hsa_amd_gpu_memory_fault_info_t { agent virtual_address fault_reason_mask }
        hsa_amd_gpu_hw_exception_info_t { agent reset_type reset_cause }
        hsa_amd_event_t { event_type }
        hsa_ext_image_format_t { channel_type channel_order }
        hsa_ext_image_descriptor_t { geometry width height depth array_size format }
        hsa_ext_sampler_descriptor_t { coordinate_mode filter_mode address_mode }
        kernel_descriptor_t {
            group_segment_fixed_size private_segment_fixed_size kernarg_size
            kernel_code_entry_byte_offset compute_pgm_rsrc3 compute_pgm_rsrc1 compute_pgm_rsrc2
            kernel_code_properties kernarg_preload
        }
    };
    facts.push(field_fact("hsa_amd_event_t", "memory_fault", offset_of!(hsa_amd_event_t, info)));
    facts
}

fn values() -> Vec<Fact> {
    macro_rules! named {
        ($($name:ident)*) => { [$((stringify!($name), i64::from($name))),*] };
    }
    let loose = named! {
        AMD_QUEUE_PROPERTIES_IS_PTR64 AMD_QUEUE_PROPERTIES_ENABLE_PROFILING
        AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE AMD_SIGNAL_KIND_INVALID AMD_SIGNAL_KIND_USER
        AMD_SIGNAL_KIND_DOORBELL KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32
        KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK
    };
    let listed = constants().map(|(name, value)| (name.to_str().unwrap(), i64::from(value)));
    listed
        .chain(loose)
        .map(|(name, value)| (name.into(), format!("u32({name}) == u32({value})")))
        .collect()
}

fn c_type(rust: &str) -> String {
    match (rust.strip_prefix("* mut "), rust.strip_prefix("* const ")) {
        (Some(target), _) => format!("{} *", c_type(target)),
        (_, Some(target)) => format!("{} const *", c_type(target)),
        // C passes this enumeration as a plain integer too.
        _ => rust.replace("hsa_queue_type_t", "hsa_queue_type32_t"),
    }
}

fn signatures() -> Vec<Fact> {
    macro_rules! facts {
        ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
            [$((
                stringify!($name),
                &[$(stringify!($type)),*] as &[&str],
                concat!($(stringify!($result))?),
            )),*]
        };
    }
    let fact = |(name, arguments, result): (&str, &[&str], &str)| {
        let arguments =
            Vec::from_iter(arguments.iter().map(|it| c_type(&it.replace("\n", " ")))).join(", ");
        let result = if result.is_empty() { "void" } else { result };
        // Every function must be in every version.
        (String::new(), format!("std::is_same_v<decltype({name}), {result}({arguments})>"))
    };
    let functions = for_each_hsa_function!(facts);
    functions.map(fact).into()
}

/// Returns the names that these headers lack.
fn check(folder: &Path) -> Vec<String> {
    let mut source = String::new();
    let mut text = "kernel_descriptor_t KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32".to_owned();
    text += " KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK";
    for header in HEADERS.map(|name| folder.join(name)) {
        text += &std::fs::read_to_string(&header).unwrap();
        writeln!(source, "#include {header:?}").unwrap();
    }
    source += PREAMBLE;
    let facts = [layouts(), values(), signatures()].concat();
    let (present, absent): (Vec<_>, Vec<_>) =
        facts.into_iter().partition(|(name, _)| text.contains(name));
    present
        .iter()
        .for_each(|(_, condition)| writeln!(source, "static_assert({condition});").unwrap());

    let mut compiler = Command::new("clang-22");
    compiler.args(["-std=c++17", "-fsyntax-only", "-I/usr/lib/llvm-22/include", "-xc++", "-"]);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(
        compiler.wait().unwrap().success(),
        "the definitions differ from those in {}",
        folder.display()
    );
    absent.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn the_definitions_match_the_headers() {
    let absent = check(Path::new("/usr/include/hsa"));
    assert!(absent.len() < 40, "too much went unchecked: {absent:?}");
    if let Some(peers) = std::env::var_os("PEERS").filter(|folder| !folder.is_empty()) {
        assert_eq!(check(&Path::new(&peers).join("rocr63/include/hsa")), [""; 0]);
    }
}
