//! The operands of accesses that go through a texture unit.

use std::sync::Arc;

use crate::Processor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    Line,
    Plane,
    Volume,
    /// An array of 1D images.
    Lines,
    /// An array of 2D images.
    Planes,
}

impl Geometry {
    /// How many coordinates it has, not counting a layer.
    pub fn axes(self) -> usize {
        match self {
            Self::Line | Self::Lines => 1,
            Self::Plane | Self::Planes => 2,
            Self::Volume => 3,
        }
    }

    pub fn with_layer(self, has_layer: bool) -> Self {
        match (self.axes(), has_layer) {
            (1, false) => Self::Line,
            (1, true) => Self::Lines,
            (2, false) => Self::Plane,
            (2, true) => Self::Planes,
            _ => Self::Volume,
        }
    }
}

/// What an instruction's coordinates stand for. Before RDNA, only the descriptor says how many
/// axes there are.
#[derive(Clone, Copy, Debug)]
pub enum Dimensions {
    Given(Geometry),
    OfImage { has_layer: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAction {
    /// Loads or stores one texel.
    Move,
    /// The same, with a level after the coordinates.
    MoveInLevel,
    Sample {
        unnormalized: bool,
    },
    /// Returns the size of a level.
    Describe,
}

#[derive(Clone, Copy, Debug)]
pub struct ImageOperands<T> {
    pub action: ImageAction,
    pub dimensions: Dimensions,
    /// Uniform dwords.
    pub descriptor: [T; 8],
    pub sampler: [T; 4],
    /// Varying dwords.
    pub coordinates: [T; 4],
}

/// Makes an access convert texels. It then always loads or stores four components.
#[derive(Clone, Debug)]
pub struct TextureOperands<T> {
    /// The instruction, for naming it if its descriptors are not modelled.
    pub text: Arc<str>,
    pub processor: &'static Processor,
    /// Whether each component has 16 bits, in the low half of its dword.
    pub is_d16: bool,
    /// Without an image, the access is to a formatted buffer.
    pub image: Option<ImageOperands<T>>,
}

impl<T: Copy> TextureOperands<T> {
    pub fn map<U>(&self, mut rename: impl FnMut(T) -> U) -> TextureOperands<U> {
        let image = self.image.map(|image| ImageOperands {
            action: image.action,
            dimensions: image.dimensions,
            descriptor: image.descriptor.map(&mut rename),
            sampler: image.sampler.map(&mut rename),
            coordinates: image.coordinates.map(&mut rename),
        });
        TextureOperands {
            text: self.text.clone(),
            processor: self.processor,
            is_d16: self.is_d16,
            image,
        }
    }
}
