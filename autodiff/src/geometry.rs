//! Image shapes, and which pixels a sliding window connects.

use serde::{Deserialize, Serialize};

/// The shape of one sample. A plain vector of D values is D×1×1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// Values at each pixel.
    pub channels: usize,
    /// Rows of pixels.
    pub height: usize,
    /// Columns of pixels.
    pub width: usize,
}

impl Shape {
    /// The shape C×H×W.
    pub const fn new(channels: usize, height: usize, width: usize) -> Self {
        Self { channels, height, width }
    }

    /// The shape of one sample of an N×C×H×W or N×D tensor.
    pub fn of_batch(dims: &[usize]) -> crate::Result<Self> {
        match *dims {
            [_, channels, height, width] => Ok(Self::new(channels, height, width)),
            [_, channels] => Ok(Self::new(channels, 1, 1)),
            _ => Err(crate::Error::InputRank(dims.into())),
        }
    }

    /// H·W.
    pub const fn pixels(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// C·H·W.
    pub const fn size(self) -> usize {
        self.channels.saturating_mul(self.pixels())
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}×{}×{}", self.channels, self.height, self.width)
    }
}

/// The sliding window of a convolution or a pooling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// Rows of taps.
    pub height: usize,
    /// Columns of taps.
    pub width: usize,
    /// The step between windows, on both axes.
    pub stride: usize,
    /// Pixels added at each of the four sides.
    pub padding: usize,
}

impl Window {
    /// Square windows side by side: the usual pooling.
    pub const fn tiling(side: usize) -> Self {
        Self { height: side, width: side, stride: side, padding: 0 }
    }

    /// One window over the whole image.
    pub const fn covering(shape: Shape) -> Self {
        Self { height: shape.height, width: shape.width, stride: 1, padding: 0 }
    }

    /// The number of positions in the window.
    pub const fn taps(self) -> usize {
        self.height.saturating_mul(self.width)
    }
}

/// A window placed on an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Geometry {
    /// The image under the window.
    pub input: Shape,
    /// The image that results.
    pub output: Shape,
    /// The window.
    pub window: Window,
}

/// One tap of one window that falls inside the image. All three indices are row-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The output pixel.
    pub output: usize,
    /// The position in the window.
    pub tap: usize,
    /// The input pixel.
    pub input: usize,
}

impl Geometry {
    /// `None` if the window does not fit. Pixels beyond the last whole window are left out, as in PyTorch.
    pub(crate) fn new(input: Shape, window: Window, channels: usize) -> Option<Self> {
        let side = |size: usize, taps: usize| {
            let slack = size.checked_add(window.padding.checked_mul(2)?)?.checked_sub(taps)?;
            (taps > 0).then_some(slack.checked_div(window.stride)?.checked_add(1)?)
        };
        let output =
            Shape::new(channels, side(input.height, window.height)?, side(input.width, window.width)?);
        Some(Self { input, output, window })
    }

    /// Every link, ordered by output pixel and then by tap.
    pub fn links(self) -> impl Iterator<Item = Link> {
        let Self { input, output, window } = self;
        let inside = move |at: usize, tap: usize, size: usize| {
            (at * window.stride + tap).checked_sub(window.padding).filter(|&source| source < size)
        };
        (0..output.pixels()).flat_map(move |pixel| {
            (0..window.taps()).filter_map(move |tap| {
                let row = inside(pixel / output.width, tap / window.width, input.height)?;
                let column = inside(pixel % output.width, tap % window.width, input.width)?;
                Some(Link { output: pixel, tap, input: row * input.width + column })
            })
        })
    }
}
