//! Images as bytes, and their standardisation.

use lip_autodiff::{Device, Shape};

use crate::{Result, Tensor};

/// C×H×W images, none of them empty.
pub(super) struct Images {
    pub shape: Shape,
    pub pixels: Vec<u8>,
}

/// How one channel is standardised: an input is (pixel/255 − mean)/deviation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    /// What is subtracted.
    pub mean: f32,
    /// What the difference is divided by.
    pub deviation: f32,
}

impl Images {
    /// The images at `samples`, as float32.
    pub fn standardised(&self, samples: &[usize], moments: &[Moments]) -> Result<Tensor> {
        let Shape { channels, height, width } = self.shape;
        let mut values = Vec::with_capacity(samples.len() * self.shape.size());
        for sample in samples {
            let image = &self.pixels[sample * self.shape.size()..][..self.shape.size()];
            for (plane, Moments { mean, deviation }) in image.chunks(self.shape.pixels()).zip(moments) {
                values.extend(plane.iter().map(|&pixel| (f32::from(pixel) / 255.0 - mean) / deviation));
            }
        }
        Ok(Tensor::from_vec(values, (samples.len(), channels, height, width), &Device::Cpu)?)
    }

    pub fn all_standardised(&self, moments: &[Moments]) -> Result<Tensor> {
        self.standardised(&Vec::from_iter(0..self.pixels.len() / self.shape.size()), moments)
    }

    /// The mean and standard deviation of each channel. A constant channel gets the deviation 1.
    pub fn moments(&self) -> Vec<Moments> {
        let mut sums = vec![[0u64; 2]; self.shape.channels];
        for (plane, channel) in self.pixels.chunks(self.shape.pixels()).zip((0..sums.len()).cycle()) {
            for (sum, power) in sums[channel].iter_mut().zip(1..) {
                *sum += plane.iter().map(|&pixel| u64::from(pixel).pow(power)).sum::<u64>();
            }
        }
        let count = (self.pixels.len() / self.shape.channels) as f64;
        let moments = sums.into_iter().map(|sums| {
            let [mean, square] = sums.map(|sum| sum as f64 / count);
            let variance = square - mean.powi(2);
            let deviation = if variance > 0.0 { (variance.sqrt() / 255.0) as f32 } else { 1.0 };
            Moments { mean: (mean / 255.0) as f32, deviation }
        });
        moments.collect()
    }
}
