//! Performs the accesses that go through a texture unit: images and formatted buffers.

use std::sync::LazyLock;

use super::locate::{Addresses, SegmentAddress};
use super::{AccessStep, LaneResult, lanes_of};
use crate::host::{Vectors, for_each_host};
use crate::interpret::ValueSlot;
use crate::ir::{Action, Dimensions, ImageAction, ImageOperands, TextureOperands};
use crate::run::WaveContext;
use crate::texture::{Format, Image, Texels, each};
use crate::{FaultKind, Generation, MemoryFault};

static HOST: LazyLock<Vectors> = LazyLock::new(Vectors::detect);

type Operands = TextureOperands<ValueSlot>;

fn refusal(texture: &Operands, what: &str) -> (FaultKind, usize) {
    (FaultKind::Unmodelled(format!("{}, with {what}", texture.text)), 0)
}

for_each_host! {
    fn [const N: usize](
        step: &AccessStep,
        texture: &Operands,
        mask: u64,
        context: &mut WaveContext
    ) -> LaneResult {
        // SAFETY: these have the contract of `move_texels`, and so has this function.
        unsafe {
            match &texture.image {
                Some(image) => step.in_image::<N>(texture, image, mask, context),
                None => step.in_formatted_buffer::<N>(texture, mask, context),
            }
        }
    }
}

impl AccessStep {
    /// # Safety
    /// As for [`Self::perform`]. `mask` must have no bits beyond the wave's lanes.
    #[inline(never)]
    pub(super) unsafe fn move_texels<const N: usize>(
        &self,
        texture: &Operands,
        mask: u64,
        context: &mut WaveContext,
    ) -> LaneResult {
        // SAFETY: the host has these vectors, and the rest of the contract is the caller's.
        unsafe {
            match *HOST {
                Vectors::Sse2 => sse2::<N>(self, texture, mask, context),
                Vectors::Avx2 => avx2::<N>(self, texture, mask, context),
                Vectors::Avx512 => avx512::<N>(self, texture, mask, context),
            }
        }
    }

    /// # Safety
    /// As for [`Self::move_texels`].
    #[inline(always)]
    unsafe fn in_image<const N: usize>(
        &self,
        texture: &Operands,
        operands: &ImageOperands<ValueSlot>,
        mask: u64,
        context: &mut WaveContext,
    ) -> LaneResult {
        let areas = context.areas;
        // SAFETY: the descriptors' slots are uniform dwords.
        let word = |slot| unsafe { areas.read::<u32>(slot) };
        // SAFETY: the coordinates' slots are varying dwords.
        let coordinate = |index: usize| unsafe { areas.read(operands.coordinates[index]) };
        let sampler = match operands.action {
            ImageAction::Sample { unnormalized } => {
                Some((operands.sampler.map(word), unnormalized))
            }
            _ => None,
        };
        let decoded =
            context.descriptors.get(operands.descriptor.map(word), sampler, texture.processor);
        let (image, sampler) = decoded.map_err(|what| refusal(texture, &what))?;
        let format = &image.format;
        if self.access.writes() && format.is_srgb() {
            return Err(refusal(texture, "an sRGB image"));
        }
        let given = match operands.dimensions {
            Dimensions::Given(geometry) => geometry,
            Dimensions::OfImage { has_layer } => image.geometry.with_layer(has_layer),
        };
        let arranged = image.arrange(given);
        let axis = |number: usize| arranged[number].map_or([0; N], coordinate);
        let position = [&axis(0), &axis(1), &axis(2)];
        // SAFETY: the slots hold the operands, and take the results.
        unsafe {
            if operands.action == ImageAction::Describe {
                let describe = |part| each(|lane| image.describe(given, position[0][lane])[part]);
                self.give_results::<N>(describe, context);
            } else if let Some(sampler) = sampler {
                let channels = sampler.sample(
                    &image,
                    position,
                    mask,
                    #[inline(always)]
                    |at, mask, words| self.move_at(&image, at, mask, words, context),
                )?;
                self.give_components(texture, format, &channels, context);
            } else {
                let mut inside = image.contains(position);
                if operands.action == ImageAction::MoveInLevel {
                    let levels = axis(3);
                    inside &= (0..N).fold(0, |all, at| all | u64::from(levels[at] == 0) << at);
                }
                self.convert::<N>(
                    texture,
                    format,
                    mask & !inside,
                    context,
                    #[inline(always)]
                    |words, context| self.move_at(&image, position, mask & inside, words, context),
                )?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::move_texels`].
    #[inline(always)]
    unsafe fn in_formatted_buffer<const N: usize>(
        &self,
        texture: &Operands,
        mask: u64,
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
        let exists = |&lane: &usize| {
            // On gfx8 the descriptor counts bytes even if it has a stride.
            let is_beyond = texture.processor.generation == Generation::Gfx8
                && u64::from(at.highs[lane]) * at.stride() >= u64::from(at.format as u32);
            !is_beyond && !matches!(at.locate(lane, 0), SegmentAddress::Nowhere)
        };
        let present = lanes_of(mask).filter(exists).fold(0, |all, lane| all | 1 << lane);
        let locate = |lane, skip| at.locate(lane, skip);
        // SAFETY: the slots hold the operands, and take the results.
        unsafe {
            self.convert::<N>(texture, &format, mask & !present, context, |words, context| {
                self.move_words(locate, present, format.size(), words, context)
            })
        }
    }

    /// Loads or stores a texel for each lane, with `move_words`. For those that are `absent`,
    /// every channel is zero.
    ///
    /// # Safety
    /// As for [`Self::move_texels`].
    #[inline(always)]
    unsafe fn convert<const N: usize>(
        &self,
        texture: &Operands,
        format: &Format,
        absent: u64,
        context: &mut WaveContext,
        move_words: impl FnOnce(&mut Texels<N>, &mut WaveContext) -> LaneResult,
    ) -> LaneResult {
        let mut texels = [[0; N]; 4];
        if self.access.writes() {
            for (values, &slot) in texels.iter_mut().zip(&self.access.data) {
                // SAFETY: the slot is a varying dword.
                *values = unsafe { context.areas.read(slot) };
                if texture.is_d16 {
                    *values = each(|lane| format.widen(values[lane]));
                }
            }
            return move_words(&mut format.encode(&texels), context);
        }
        move_words(&mut texels, context)?;
        let mut channels = format.decode(&texels);
        for lane in lanes_of(absent) {
            channels.iter_mut().for_each(|values| values[lane] = 0);
        }
        // SAFETY: the slots take the results.
        unsafe { self.give_components(texture, format, &channels, context) };
        Ok(())
    }

    /// # Safety
    /// As for [`Self::give_results`].
    #[inline(always)]
    unsafe fn give_components<const N: usize>(
        &self,
        texture: &Operands,
        format: &Format,
        channels: &Texels<N>,
        context: &mut WaveContext,
    ) {
        // SAFETY: the contract is the same.
        unsafe {
            self.give_results(
                #[inline(always)]
                |number| {
                    let values = format.component(channels, number);
                    if texture.is_d16 { each(|lane| format.narrow(values[lane])) } else { values }
                },
                context,
            )
        }
    }

    /// # Safety
    /// The results' slots must be varying dwords. They may be the operands' too, so those must all
    /// have been read.
    #[inline(always)]
    unsafe fn give_results<const N: usize>(
        &self,
        component: impl Fn(usize) -> [u32; N],
        context: &mut WaveContext,
    ) {
        for (number, slot) in self.results.iter().enumerate() {
            if let Some(slot) = *slot {
                // SAFETY: the slot is a varying dword.
                unsafe { context.areas.write(slot, component(number)) };
            }
        }
    }

    /// Loads or stores the words of the texels at these positions. The lanes of `mask` are inside
    /// the image, and a load leaves anything in the others.
    ///
    /// Nearly always one mapping holds the whole image, and no lane needs to be looked up.
    #[inline(always)]
    fn move_at<const N: usize>(
        &self,
        image: &Image,
        position: [&[u32; N]; 3],
        mask: u64,
        words: &mut Texels<N>,
        context: &mut WaveContext,
    ) -> LaneResult {
        let range = image.compact_range().filter(|_| !self.is_recorded(context));
        let find = |(start, size)| context.translator.find(self.site.window, start, size).ok()?;
        let (Some(start), size) = (range.and_then(find), image.format.size()) else {
            let size = image.format.size();
            return self.move_words(global(&image.addresses(position)), mask, size, words, context);
        };
        let (offsets, stored) = (image.offsets(position), self.access.writes().then_some(mask));
        // SAFETY: each offset is that of a texel in the range, which starts at `start`.
        unsafe {
            match size {
                1 => move_directly::<N, 1, u8>(start, &offsets, stored, words),
                2 => move_directly::<N, 1, u16>(start, &offsets, stored, words),
                4 => move_directly::<N, 1, u32>(start, &offsets, stored, words),
                8 => move_directly::<N, 2, u32>(start, &offsets, stored, words),
                _ => move_directly::<N, 4, u32>(start, &offsets, stored, words),
            }
        }
        Ok(())
    }

    /// Stores the first `size` bytes of each lane's words, or loads as many.
    #[inline(never)]
    fn move_words<const N: usize>(
        &self,
        locate: impl Fn(usize, u32) -> SegmentAddress,
        mask: u64,
        size: usize,
        words: &mut Texels<N>,
        context: &mut WaveContext,
    ) -> LaneResult {
        match size {
            1 => self.move_sized::<N, 1>(locate, mask, words, context),
            2 => self.move_sized::<N, 2>(locate, mask, words, context),
            4 => self.move_sized::<N, 4>(locate, mask, words, context),
            8 => self.move_sized::<N, 8>(locate, mask, words, context),
            _ => self.move_sized::<N, 16>(locate, mask, words, context),
        }
    }

    #[inline(always)]
    fn move_sized<const N: usize, const SIZE: usize>(
        &self,
        locate: impl Fn(usize, u32) -> SegmentAddress,
        mask: u64,
        words: &mut Texels<N>,
        context: &mut WaveContext,
    ) -> LaneResult {
        let (stores, words) = (self.access.action == Action::Store, &mut words[..SIZE.div_ceil(4)]);
        for lane in lanes_of(mask).map(|lane| lane % N) {
            let mut texel = [[0; 4]; 4];
            if stores {
                for (bytes, word) in texel.iter_mut().zip(&*words) {
                    *bytes = word[lane].to_le_bytes();
                }
            }
            let bytes = &mut texel.as_flattened_mut()[..SIZE];
            self.move_texel(|skip| locate(lane, skip), bytes, stores, context)
                .map_err(|fault| (FaultKind::Memory(fault), lane))?;
            if !stores {
                for (bytes, word) in texel.into_iter().zip(&mut *words) {
                    word[lane] = u32::from_le_bytes(bytes);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn move_texel(
        &self,
        locate: impl Fn(u32) -> SegmentAddress,
        bytes: &mut [u8],
        stores: bool,
        context: &mut WaveContext,
    ) -> Result<(), MemoryFault> {
        if let Some(host) = self.resolve(locate(0), bytes.len() as u64, context)? {
            // SAFETY: `resolve` has found `host` valid for that many bytes.
            unsafe {
                if stores {
                    host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                } else {
                    host.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len());
                }
            }
            return Ok(());
        }
        for (byte, skip) in bytes.iter_mut().zip(0..) {
            if let Some(host) = self.resolve(locate(skip), 1, context)? {
                // SAFETY: `resolve` has found `host` valid for a byte.
                unsafe { if stores { *host = *byte } else { *byte = *host } }
            }
        }
        Ok(())
    }
}

fn global<const N: usize>(addresses: &[u64; N]) -> impl Fn(usize, u32) -> SegmentAddress {
    |lane, skip| SegmentAddress::Global(addresses[lane].wrapping_add(skip.into()))
}

/// Stores the texels of the lanes in `stored`, or else loads those of all. Each is `COUNT` of `T`.
///
/// # Safety
/// Each offset from `start` is that of a texel, in memory that allows the access.
#[inline(always)]
unsafe fn move_directly<const N: usize, const COUNT: usize, T: Copy + Default + Into<u32>>(
    start: *mut u8,
    offsets: &[u32; N],
    stored: Option<u64>,
    words: &mut Texels<N>,
) {
    let place = |lane: usize| start.wrapping_add(offsets[lane % N] as usize);
    if let Some(mask) = stored {
        let texels: [[u32; 4]; N] = each(|lane| each(|word| words[word][lane]));
        for lane in lanes_of(mask) {
            let bytes = texels[lane % N].as_ptr().cast();
            // SAFETY: the place is a texel's, and the host keeps a word's low bytes first.
            unsafe { place(lane).copy_from_nonoverlapping(bytes, size_of::<[T; COUNT]>()) };
        }
        return;
    }
    let mut texels = [[T::default(); COUNT]; N];
    for (lane, texel) in texels.iter_mut().enumerate() {
        // SAFETY: the place is a texel's.
        *texel = unsafe { place(lane).cast::<[T; COUNT]>().read_unaligned() };
    }
    for (word, values) in words[..COUNT].iter_mut().enumerate() {
        *values = each(|lane| texels[lane][word].into());
    }
}
