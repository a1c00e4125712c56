//! The descriptors that a thread has used lately, since decoding one takes as long as an access.

use super::{Image, Sampler, Unmodelled};
use crate::Processor;

const ENTRIES: usize = 8;

/// All that decoding depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    image: [u32; 8],
    /// Its words, and whether the instruction asks for unnormalised coordinates.
    sampler: Option<([u32; 4], bool)>,
    version: [u32; 3],
}

#[derive(Default)]
pub struct DecodedDescriptors {
    entries: [Option<(Key, Image, Option<Sampler>)>; ENTRIES],
    next: usize,
}

impl DecodedDescriptors {
    #[inline(always)]
    pub fn get(
        &mut self,
        image: [u32; 8],
        sampler: Option<([u32; 4], bool)>,
        processor: &Processor,
    ) -> Result<(Image, Option<Sampler>), Unmodelled> {
        let key = Key { image, sampler, version: processor.version.map(Into::into) };
        let is_wanted = |known: &Key| known.image[0] == image[0] && *known == key;
        match self.entries.iter().flatten().find(|(known, ..)| is_wanted(known)) {
            Some(&(_, image, sampler)) => Ok((image, sampler)),
            None => self.decode(key, processor),
        }
    }

    #[cold]
    fn decode(
        &mut self,
        key: Key,
        processor: &Processor,
    ) -> Result<(Image, Option<Sampler>), Unmodelled> {
        let image = Image::new(&key.image, processor)?;
        let sampler =
            key.sampler.map(|(words, unnormalized)| Sampler::new(words, &image, unnormalized));
        let sampler = sampler.transpose()?;
        self.next = (self.next + 1) % ENTRIES;
        self.entries[self.next] = Some((key, image, sampler));
        Ok((image, sampler))
    }
}
