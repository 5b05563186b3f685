//! Shifted and mirrored views of images.

use candle_core::WithDType;

use crate::{Device, Result, Shape, Tensor};

/// A window of an image's own size, moved over that image and then perhaps mirrored. Outside the image it sees zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Crop {
    /// The rows by which the window moves down.
    pub down: i16,
    /// The columns by which it moves right.
    pub right: i16,
    /// Whether left and right then change places.
    pub flip: bool,
}

/// The N×C×H×W crops of these samples of `images`.
pub(crate) fn gather<T: WithDType>(
    images: &[T],
    shape: Shape,
    samples: impl Iterator<Item = usize>,
    crops: &[Crop],
) -> Result<Tensor> {
    let Shape { channels, height, width } = shape;
    let mut cropped = vec![T::zero(); crops.len() * shape.size()];
    for ((to, sample), crop) in cropped.chunks_mut(shape.size()).zip(samples).zip(crops) {
        let from = &images[sample * shape.size()..][..shape.size()];
        let ([to_row, from_row], rows) = overlap(crop.down, height);
        let ([to_column, from_column], columns) = overlap(crop.right, width);
        for (to, from) in to.chunks_mut(shape.pixels()).zip(from.chunks(shape.pixels())) {
            let lines = to[to_row * width..].chunks_mut(width).zip(from[from_row * width..].chunks(width));
            for (to, from) in lines.take(rows) {
                let from = &from[from_column..][..columns];
                if crop.flip {
                    to[..width - to_column].iter_mut().rev().zip(from).for_each(|(to, from)| *to = *from);
                } else {
                    to[to_column..][..columns].copy_from_slice(from);
                }
            }
        }
    }
    Ok(Tensor::from_vec(cropped, (crops.len(), channels, height, width), &Device::Cpu)?)
}

/// Along one side: where the part that both cover starts in the window and in the image, and its length.
fn overlap(shift: i16, side: usize) -> ([usize; 2], usize) {
    let distance = usize::from(shift.unsigned_abs()).min(side);
    (if shift < 0 { [distance, 0] } else { [0, distance] }, side - distance)
}
