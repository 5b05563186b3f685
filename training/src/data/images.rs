//! Images as bytes, and their standardisation.

use lip_autodiff::{Device, Shape};

use crate::{Examples, Result, Tensor};

/// Labelled C×H×W images.
pub(super) struct Images {
    pub shape: Shape,
    pub pixels: Vec<u8>,
    pub labels: Vec<u32>,
}

/// The mean and the scale of one channel, for pixels in [0, 1].
pub(super) type Moments = (f32, f32);

impl Images {
    /// The images at `samples` as (pixel/255 − mean)/scale.
    pub fn standardised(&self, samples: &[usize], moments: &[Moments]) -> Result<Examples> {
        let Shape { channels, height, width } = self.shape;
        let mut values = Vec::with_capacity(samples.len() * self.shape.size());
        for sample in samples {
            let image = &self.pixels[sample * self.shape.size()..][..self.shape.size()];
            for (plane, (mean, scale)) in image.chunks(self.shape.pixels()).zip(moments) {
                values.extend(plane.iter().map(|&pixel| (f32::from(pixel) / 255.0 - mean) / scale));
            }
        }
        let inputs = Tensor::from_vec(values, (samples.len(), channels, height, width), &Device::Cpu)?;
        Ok(Examples::new(&inputs, samples.iter().map(|&sample| self.labels[sample]).collect())?)
    }

    pub fn all_standardised(&self, moments: &[Moments]) -> Result<Examples> {
        self.standardised(&(0..self.labels.len()).collect::<Vec<_>>(), moments)
    }

    /// The mean and standard deviation of all pixels. A constant image set gets scale 1.
    pub fn moments(&self) -> Moments {
        let mean_of = |power| {
            let sum: u64 = self.pixels.iter().map(|&pixel| u64::from(pixel).pow(power)).sum();
            sum as f64 / self.pixels.len() as f64
        };
        let (mean, variance) = (mean_of(1), mean_of(2) - mean_of(1).powi(2));
        ((mean / 255.0) as f32, if variance > 0.0 { (variance.sqrt() / 255.0) as f32 } else { 1.0 })
    }
}
