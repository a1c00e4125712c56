//! OpenGL's internal formats that have a twin in OpenCL.

use opencl_sys::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// OpenCL's channel order and data type.
    pub order: u32,
    pub data_type: u32,
    pub(crate) internal: u32,
    /// The format and type in which OpenGL gives and takes the same bytes.
    pub(crate) layout: u32,
    pub(crate) component: u32,
    pub(crate) pixel_size: usize,
}

/// OpenCL's data type, OpenGL's, their size, and the internal formats with 1, 2 and 4 channels.
const TYPES: [(u32, u32, usize, [u32; 3]); 12] = [
    (CL_UNORM_INT8, 0x1401, 1, [0x8229, 0x822B, RGBA8]),
    (CL_UNORM_INT16, 0x1403, 2, [0x822A, 0x822C, 0x805B]),
    (CL_SNORM_INT8, 0x1400, 1, [0x8F94, 0x8F95, 0x8F97]),
    (CL_SNORM_INT16, 0x1402, 2, [0x8F98, 0x8F99, 0x8F9B]),
    (CL_HALF_FLOAT, 0x140B, 2, [0x822D, 0x822F, 0x881A]),
    (CL_FLOAT, 0x1406, 4, [0x822E, 0x8230, 0x8814]),
    (CL_SIGNED_INT8, 0x1400, 1, [0x8231, 0x8237, 0x8D8E]),
    (CL_SIGNED_INT16, 0x1402, 2, [0x8233, 0x8239, 0x8D88]),
    (CL_SIGNED_INT32, 0x1404, 4, [0x8235, 0x823B, 0x8D82]),
    (CL_UNSIGNED_INT8, 0x1401, 1, [0x8232, 0x8238, 0x8D7C]),
    (CL_UNSIGNED_INT16, 0x1403, 2, [0x8234, 0x823A, 0x8D76]),
    (CL_UNSIGNED_INT32, 0x1405, 4, [0x8236, 0x823C, 0x8D70]),
];
/// OpenCL's order, and OpenGL's layouts for real and for integer channels.
const ORDERS: [(u32, u32, u32); 3] =
    [(CL_R, RED, 0x8D94), (CL_RG, RG, 0x8228), (CL_RGBA, RGBA, 0x8D99)];

const RED: u32 = 0x1903;
const RG: u32 = 0x8227;
const RGBA: u32 = 0x1908;
const BGRA: u32 = 0x80E1;
const RGBA8: u32 = 0x8058;
const BGRA8: u32 = 0x93A1;
const SRGB8_ALPHA8: u32 = 0x8C43;

impl Format {
    pub(crate) fn of(internal: u32) -> Option<Self> {
        let like = |sized| Some(Self { internal, ..Self::of(sized)? });
        match internal {
            RED => like(TYPES[0].3[0]),
            RG => like(TYPES[0].3[1]),
            // OpenGL 1.0 gave only the number of channels.
            RGBA | 4 => like(RGBA8),
            BGRA | BGRA8 => Some(Self { order: CL_BGRA, layout: BGRA, ..like(RGBA8)? }),
            SRGB8_ALPHA8 => Some(Self { order: CL_sRGBA, ..like(RGBA8)? }),
            _ => TYPES.iter().find_map(|&(data_type, component, size, internals)| {
                let index = internals.iter().position(|known| *known == internal)?;
                let (order, real, integer) = ORDERS[index];
                let is_integer = (CL_SIGNED_INT8..=CL_UNSIGNED_INT32).contains(&data_type);
                let layout = if is_integer { integer } else { real };
                Some(Self {
                    order,
                    data_type,
                    internal,
                    layout,
                    component,
                    pixel_size: size << index,
                })
            }),
        }
    }
}
