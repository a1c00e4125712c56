//! One GPU of each family, all in one context.

use ochre_conformance::child::Rocr;

use crate::support::*;

/// The oldest HSA runtime that the tests run under knows the first five, and ROCr 7 refuses
/// the first.
const PROCESSORS: [&str; 8] =
    ["gfx803", "gfx900", "gfx906", "gfx90a", "gfx1030", "gfx942", "gfx1100", "gfx1201"];

const WIDTH: usize = 16;
const HEIGHT: usize = 12;
const GROUP: usize = 4 * WIDTH;

/// This kernel uses the things that differ between families: work-item ids, scratch, barriers, flat
/// addresses, calls, waves and atomics.
const SOURCE: &str = "
__attribute__((noinline)) uint load(const uint *anywhere, uint index) { return anywhere[index]; }

kernel void mix(global uint *data, global uint *waves) {
    local uint shared[64];
    uint own[40], id = get_global_linear_id(), place = get_local_linear_id();
    shared[place] = data[id];
    for (uint i = 0; i < 40; i++) own[i] = i * i + id;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint mirrored = load(shared, 63 - place);
    data[id] = mirrored + load(own, mirrored % 40) + (uint)sqrt((double)id);
    uint items = sub_group_reduce_add(1u);
    if (get_sub_group_local_id() == 0 && items == get_max_sub_group_size()) atomic_inc(waves);
}";

fn mix_on_host(data: &[u32]) -> Vec<u32> {
    let mix = |id: usize| {
        let mirrored = data[id ^ (GROUP - 1)];
        mirrored + (mirrored % 40).pow(2) + id as u32 + id.isqrt() as u32
    };
    (0..data.len()).map(mix).collect()
}

#[test]
fn buffer_passes_through_a_kernel_on_every_family() {
    let processors = match Rocr::version() {
        Some(version) if version >= Rocr::V7_0 => &PROCESSORS[1..],
        Some(_) => &PROCESSORS[..5],
        None => &PROCESSORS,
    };
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        assert_eq!(devices.len(), processors.len());
        let rig = Rig::on(&devices);
        let mut expected = Vec::from_iter((0..WIDTH * HEIGHT).map(|id| 7 * id as u32));
        let kernel = rig.kernel_with(SOURCE, "-cl-std=CL3.0");
        let data = rig.upload(&expected);
        for (device, processor) in devices.into_iter().zip(processors) {
            println!("on {processor}");
            assert!(device.name().starts_with(processor));
            let queue = Queue::new(&rig.context, device, 0).unwrap();
            let waves = rig.upload(&[0u32]);
            kernel.set_all(&[&data, &waves]).unwrap();
            queue
                .enqueue()
                .launch(&kernel, Range::new([WIDTH, HEIGHT]).local([WIDTH, GROUP / WIDTH]))
                .unwrap();
            expected = mix_on_host(&expected);
            same(&queue.download(&data).unwrap(), &expected);
            let wave_size = if processor.starts_with("gfx1") { 32 } else { 64 };
            assert_eq!(
                queue.download::<u32>(&waves).unwrap(),
                [(WIDTH * HEIGHT / wave_size) as u32]
            );
        }
    });
    Child::default().gpus(&processors.join(",")).run();
}
