//! Performs the accesses that go through a texture unit: images and formatted buffers.

use super::locate::{Addresses, SegmentAddress};
use super::{AccessStep, LaneResult, lanes_of};
use crate::interpret::ValueSlot;
use crate::ir::{Action, Dimensions, ImageAction, ImageOperands, TextureOperands};
use crate::run::WaveContext;
use crate::texture::{Format, Image, Sampler, Texel};
use crate::{FaultKind, Generation, MemoryFault};

fn refusal(texture: &TextureOperands<ValueSlot>, what: &str) -> (FaultKind, usize) {
    (FaultKind::Unmodelled(format!("{}, with {what}", texture.text)), 0)
}

impl AccessStep {
    /// # Safety
    /// As for [`Self::perform`]. `mask` must have no bits beyond the wave's lanes.
    #[inline(never)]
    pub(super) unsafe fn move_texels<const N: usize>(
        &self,
        texture: &TextureOperands<ValueSlot>,
        mask: u64,
        context: &mut WaveContext,
    ) -> LaneResult {
        // Every operand is read before any result is written, since they may share slots.
        let mut texels = [[0; 4]; N];
        for (component, &slot) in self.access.data.iter().enumerate() {
            // SAFETY: the slot is a varying dword.
            let values: [u32; N] = unsafe { context.areas.read(slot) };
            for (texel, value) in texels.iter_mut().zip(values) {
                texel[component] = value;
            }
        }
        // SAFETY: the slots hold the operands.
        unsafe {
            match &texture.image {
                Some(image) => self.in_image(texture, image, mask, &mut texels, context)?,
                None => self.in_formatted_buffer(texture, mask, &mut texels, context)?,
            }
        }
        for (component, slot) in self.results.iter().enumerate() {
            if let Some(slot) = *slot {
                // SAFETY: the slot is a varying dword.
                unsafe { context.areas.write(slot, texels.map(|texel| texel[component])) };
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::move_texels`].
    unsafe fn in_image<const N: usize>(
        &self,
        texture: &TextureOperands<ValueSlot>,
        operands: &ImageOperands<ValueSlot>,
        mask: u64,
        texels: &mut [Texel; N],
        context: &mut WaveContext,
    ) -> LaneResult {
        let areas = context.areas;
        // SAFETY: the descriptors' slots are uniform dwords, and the coordinates' are varying ones.
        let (descriptor, sampler, coordinates) = unsafe {
            (
                operands.descriptor.map(|slot| areas.read::<u32>(slot)),
                operands.sampler.map(|slot| areas.read::<u32>(slot)),
                operands.coordinates.map(|slot| areas.read::<[u32; N]>(slot)),
            )
        };
        let image =
            Image::new(&descriptor, texture.processor).map_err(|what| refusal(texture, &what))?;
        let format = &image.format;
        if self.access.writes() && format.is_srgb() {
            return Err(refusal(texture, "an sRGB image"));
        }
        let sampler = match operands.action {
            ImageAction::Sample { unnormalized } => Some(
                Sampler::new(sampler, &image, unnormalized)
                    .map_err(|what| refusal(texture, &what))?,
            ),
            _ => None,
        };
        let given = match operands.dimensions {
            Dimensions::Given(geometry) => geometry,
            Dimensions::OfImage { has_layer } => image.geometry.with_layer(has_layer),
        };
        for lane in lanes_of(mask) {
            let texel = &mut texels[lane];
            if operands.action == ImageAction::Describe {
                *texel = image.describe(given, coordinates[0][lane]);
                continue;
            }
            let [x, y, z, level] =
                image.arrange(given, std::array::from_fn(|index| coordinates[index][lane]));
            let outcome = if let Some(sampler) = &sampler {
                let fetch = |address| {
                    let locate = |skip| SegmentAddress::Global(address + u64::from(skip));
                    Ok(format.decode(self.move_texel(locate, format.size(), 0, context)?))
                };
                let channels = sampler.sample(&image, [x, y, z].map(f32::from_bits), fetch);
                channels.map(|channels| *texel = components(texture, format, channels))
            } else {
                let exists = level == 0 || operands.action == ImageAction::Move;
                let address = image.locate([x, y, z]).filter(|_| exists);
                let locate = address
                    .map(|address| move |skip| SegmentAddress::Global(address + u64::from(skip)));
                self.convert(texture, format, locate, texel, context)
            };
            outcome.map_err(|fault| (FaultKind::Memory(fault), lane))?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::move_texels`].
    unsafe fn in_formatted_buffer<const N: usize>(
        &self,
        texture: &TextureOperands<ValueSlot>,
        mask: u64,
        texels: &mut [Texel; N],
        context: &mut WaveContext,
    ) -> LaneResult {
        // SAFETY: the slots hold the operands.
        let at = unsafe { Addresses::<N>::read(&self.access, &context.areas) };
        if at.is_swizzled() {
            return Err(refusal(texture, "a swizzled buffer"));
        }
        let format = Format::of_buffer((at.format >> 32) as u32, texture.processor.generation);
        let format = format.map_err(|what| refusal(texture, &what))?;
        if format.is_srgb() {
            return Err(refusal(texture, "an sRGB buffer"));
        }
        for lane in lanes_of(mask) {
            // On gfx8 the descriptor counts bytes even if it has a stride.
            let is_beyond = texture.processor.generation == Generation::Gfx8
                && u64::from(at.highs[lane]) * at.stride() >= u64::from(at.format as u32);
            let exists = !is_beyond && !matches!(at.locate(lane, 0), SegmentAddress::Nowhere);
            let locate = exists.then_some(|skip| at.locate(lane, skip));
            self.convert(texture, &format, locate, &mut texels[lane], context)
                .map_err(|fault| (FaultKind::Memory(fault), lane))?;
        }
        Ok(())
    }

    /// Loads or stores one texel. If it is out of range, its channels are zero and a store is
    /// dropped.
    fn convert(
        &self,
        texture: &TextureOperands<ValueSlot>,
        format: &Format,
        locate: Option<impl Fn(u32) -> SegmentAddress>,
        texel: &mut Texel,
        context: &mut WaveContext,
    ) -> Result<(), MemoryFault> {
        match locate {
            Some(locate) if self.access.writes() => {
                let data =
                    if texture.is_d16 { texel.map(|half| format.widen(half)) } else { *texel };
                self.move_texel(locate, format.size(), format.encode(data), context)?;
            }
            Some(locate) => {
                let bits = self.move_texel(locate, format.size(), 0, context)?;
                *texel = components(texture, format, format.decode(bits));
            }
            None => *texel = components(texture, format, [0; 4]),
        }
        Ok(())
    }

    /// Stores `size` bytes of `bits`, or loads as many.
    fn move_texel(
        &self,
        locate: impl Fn(u32) -> SegmentAddress,
        size: usize,
        bits: u128,
        context: &mut WaveContext,
    ) -> Result<u128, MemoryFault> {
        let mut bytes = bits.to_le_bytes();
        let copy = |host: *mut u8, bytes: &mut [u8]| {
            // SAFETY: `resolve` has found `host` valid for that many bytes.
            unsafe {
                if self.access.action == Action::Store {
                    host.copy_from(bytes.as_ptr(), bytes.len());
                } else {
                    host.copy_to(bytes.as_mut_ptr(), bytes.len());
                }
            }
        };
        if let Some(host) = self.resolve(locate(0), size as u64, context)? {
            copy(host, &mut bytes[..size]);
        } else {
            for (byte, skip) in bytes[..size].chunks_mut(1).zip(0..) {
                if let Some(host) = self.resolve(locate(skip), 1, context)? {
                    copy(host, byte);
                }
            }
        }
        Ok(u128::from_le_bytes(bytes))
    }
}

/// What a load returns for these channels.
fn components(texture: &TextureOperands<ValueSlot>, format: &Format, channels: Texel) -> Texel {
    let texel = format.swizzle(channels);
    if texture.is_d16 { texel.map(|component| format.narrow(component)) } else { texel }
}
