//! The random crops and flips of [`Settings::augment`](crate::Settings::augment).

use lip_autodiff::{Crop, Shape, random};
use rand::RngExt;

/// Each side is padded, at both ends, by its length over this.
const SIDE_PER_PADDING: usize = 8;

/// A crop for each of the `samples`. It depends on nothing but the seed, the epoch and that sample.
pub(crate) fn draw_crops(shape: Shape, seed: u64, epoch: usize, samples: &[usize]) -> Vec<Crop> {
    let [rows, columns] =
        [shape.height, shape.width].map(|side| i16::try_from(side / SIDE_PER_PADDING).unwrap_or(i16::MAX));
    let draw = |&sample: &usize| {
        let mut stream = random::stream(seed, "augmentation", epoch as u64);
        stream.set_stream(sample as u64);
        Crop {
            down: stream.random_range(-rows..=rows),
            right: stream.random_range(-columns..=columns),
            flip: stream.random(),
        }
    };
    samples.iter().map(draw).collect()
}
