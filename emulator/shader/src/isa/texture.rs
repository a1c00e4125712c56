//! The image instructions, and the formatted loads and stores of buffers.

use super::Wave;
use super::memory::dword_load;
use crate::Generation;
use crate::decode::{FIRST_ACCUMULATOR, Instruction, Operand};
use crate::ir::{
    Action, Dimensions, Geometry, ImageAction, ImageOperands, MemoryAccess, Space, TextureOperands,
    Value,
};

pub fn image(wave: &Wave, instruction: &Instruction, name: &str) -> Option<()> {
    if ["r128", "tfe", "lwe"].iter().any(|modifier| instruction.has(modifier)) {
        return None;
    }
    let action = match name {
        "load" | "store" => ImageAction::Move,
        "load_mip" | "store_mip" => ImageAction::MoveInLevel,
        // An image has one level and a sampler one filter, so the level of detail changes nothing.
        "sample" | "sample_l" | "sample_lz" => {
            ImageAction::Sample { unnormalized: instruction.has("unorm") }
        }
        "get_resinfo" if !instruction.has("d16") => ImageAction::Describe,
        _ => return None,
    };
    let dimensions = match instruction.modifier("dim") {
        None => Dimensions::OfImage { has_layer: instruction.has("da") },
        Some(dim) => Dimensions::Given(match dim.strip_prefix("SQ_RSRC_IMG_")? {
            "1D" => Geometry::Line,
            "2D" => Geometry::Plane,
            "3D" => Geometry::Volume,
            "1D_ARRAY" => Geometry::Lines,
            "2D_ARRAY" => Geometry::Planes,
            _ => return None,
        }),
    };
    let operands = instruction.operands.get(1..)?;
    let position = operands.iter().position(|operand| matches!(operand.value, Operand::Sgpr(_)))?;
    let (addresses, descriptors) = operands.split_at(position);
    let mut coordinates = Vec::new();
    for address in addresses {
        let Operand::Vgpr(first @ ..FIRST_ACCUMULATOR) = address.value else { return None };
        // Before RDNA the encoding does not say how many registers follow the first.
        let count = match dimensions {
            Dimensions::Given(_) => address.count,
            _ => wave.target.vector_registers.saturating_sub(first).clamp(1, 4),
        };
        coordinates.extend((first..first + count).map(|number| wave.vgpr(number)));
    }
    if instruction.has("a16") {
        let halves = coordinates.iter().flat_map(|&pair| [pair & 0xffff, pair >> 16]);
        let is_float = matches!(action, ImageAction::Sample { .. });
        coordinates =
            halves.map(|half| if is_float { half.half_to_float() } else { half }).collect();
    }
    let zero = wave.constant(0);
    let sampler = match (action, descriptors.get(1).map(|operand| operand.value)) {
        (ImageAction::Sample { .. }, Some(sampler @ Operand::Sgpr(_))) => sampler,
        (ImageAction::Sample { .. }, _) => return None,
        _ => Operand::Null,
    };
    let image = ImageOperands {
        action,
        dimensions,
        descriptor: std::array::from_fn(|index| wave.dword(descriptors[0].value, index as u16)),
        sampler: std::array::from_fn(|index| wave.dword(sampler, index as u16)),
        coordinates: std::array::from_fn(|index| coordinates.get(index).unwrap_or(&zero).splat()),
    };
    let transfer = Transfer {
        stores: name.starts_with("store"),
        components: instruction.number("dmask").filter(|&mask| mask != 0)?,
        is_d16: instruction.has("d16"),
        first_half: 0,
    };
    let at = dword_load(wave, instruction, Space::Global, zero);
    transfer.perform(wave, instruction, at, Some(image));
    Some(())
}

/// `name` is what follows `buffer_load_` or `buffer_store_`.
pub fn formatted_buffer<'a>(
    wave: &Wave<'a>,
    instruction: &Instruction,
    at: MemoryAccess<Value<'a>>,
    stores: bool,
    name: &str,
) {
    let components = (1 << name.matches(['x', 'y', 'z', 'w']).count()) - 1;
    let first_half = name.contains("d16_hi").into();
    Transfer { stores, components, is_d16: name.contains("d16"), first_half }.perform(
        wave,
        instruction,
        at,
        None,
    );
}

/// How a texel's components are laid out in registers.
struct Transfer {
    stores: bool,
    /// A bit for each component that has a place in the registers.
    components: i64,
    is_d16: bool,
    /// Which half of its register the first 16-bit component takes.
    first_half: u16,
}

impl Transfer {
    fn perform<'a>(
        &self,
        wave: &Wave<'a>,
        instruction: &Instruction,
        at: MemoryAccess<Value<'a>>,
        image: Option<ImageOperands<Value<'a>>>,
    ) {
        let (generation, data) = (wave.generation(), instruction.operand(0));
        let is_packed = self.is_d16 && generation > Generation::Gfx8;
        // Each component, with its register and its first bit there.
        let places = (0..4).filter(|component| self.components >> component & 1 != 0);
        let places = places.zip(self.first_half..).map(|(component, place): (usize, u16)| {
            let (register, half) = if is_packed { (place / 2, place % 2) } else { (place, 0) };
            (component, register, 16 * i64::from(half))
        });
        let text = (*instruction.text).into();
        let texture = Some(Box::new(TextureOperands {
            text,
            processor: wave.target.processor,
            is_d16: self.is_d16,
            image,
        }));
        let access = MemoryAccess { parts: 4, texture, ..at };
        if self.stores {
            // RDNA 4 fills the missing components with the first, and the others with zero.
            let first = wave.dword(data, 0) >> (16 * i64::from(self.first_half));
            let mut texel =
                [if generation == Generation::Gfx12 { first } else { first.like(0) }; 4];
            for (component, register, start) in places {
                texel[component] = wave.dword(data, register) >> start;
            }
            wave.graph.access(&MemoryAccess {
                action: Action::Store,
                data: texel.into(),
                ..access
            });
            return;
        }
        let texel = wave.graph.access(&access);
        for (component, register, start) in places {
            let mut value = texel[component];
            if is_packed {
                value = wave.dword(data, register) & !(0xffff << start) | value << start;
            }
            wave.set_dword(data, register, value);
        }
    }
}
