//! A pipe's memory: this header, and then the packets. `builtins/opencl/pipe.cl` works on it.

/// The packets start here.
pub const HEADER_SIZE: usize = 256;
/// Before these two numbers lie the counts of the writing and the reading side, which start at 0.
const SHAPE_OFFSET: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Pipe {
    pub packet_size: u32,
    /// In packets.
    pub capacity: u32,
}

impl Pipe {
    /// The header of an empty pipe.
    pub fn header(self) -> [u8; HEADER_SIZE] {
        let mut header = [0; HEADER_SIZE];
        header[SHAPE_OFFSET..][..8]
            .copy_from_slice(bytemuck::bytes_of(&[self.capacity, self.packet_size]));
        header
    }

    /// In bytes, with the header.
    pub fn size(self) -> usize {
        HEADER_SIZE + self.packet_size as usize * self.capacity as usize
    }
}
