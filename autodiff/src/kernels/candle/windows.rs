//! Unfolding an image into its windows, and folding it back.
//!
//! Convolutions and poolings all go through these. That leaves out candle's own pooling and transposed
//! convolution, which fail on some sizes.

use crate::{Device, Geometry, Result, Tensor, Window};

pub(crate) struct Windows {
    pub geometry: Geometry,
    /// By output pixel and tap, the input pixel. Padding points at one extra pixel past the last.
    /// `None` where the windows are the image itself, in its order.
    sources: Option<Tensor>,
}

impl Windows {
    pub fn new(geometry: Geometry, device: &Device) -> Result<Self> {
        let taps = geometry.window.taps();
        if geometry.window == Window::tiling(1) || geometry.window == Window::covering(geometry.input) {
            return Ok(Self { geometry, sources: None });
        }
        let mut sources = vec![geometry.input.pixels() as u32; geometry.output.pixels() * taps];
        geometry.links().for_each(|link| sources[link.output * taps + link.tap] = link.input as u32);
        Ok(Self { geometry, sources: Some(Tensor::new(sources, device)?) })
    }

    /// N×(output pixels)×taps×C.
    pub fn unfold(&self, image: &Tensor, padding: f64) -> Result<Tensor> {
        let (rows, _, channels) = image.dims3()?;
        let dims = (rows, (), self.geometry.window.taps(), channels);
        let Some(sources) = &self.sources else { return Ok(image.reshape(dims)?) };
        let extra = (Tensor::zeros((rows, 1, channels), image.dtype(), image.device())? + padding)?;
        Ok(Tensor::cat(&[image, &extra], 1)?.contiguous()?.index_select(sources, 1)?.reshape(dims)?)
    }

    /// The adjoint of `unfold` with zero padding.
    pub fn fold(&self, windows: &Tensor) -> Result<Tensor> {
        let (rows, input) = (windows.dim(0)?, self.geometry.input);
        let windows = windows.contiguous()?.reshape((rows, (), input.channels))?;
        let Some(sources) = &self.sources else { return Ok(windows) };
        let image =
            Tensor::zeros((rows, input.pixels() + 1, input.channels), windows.dtype(), windows.device())?;
        Ok(image.index_add(sources, &windows, 1)?.narrow(1, 0, input.pixels())?.contiguous()?)
    }

    /// One at the first largest value of each window, in the shape of `unfold`.
    pub fn winners(&self, image: &Tensor) -> Result<Tensor> {
        first_maxima(&self.unfold(image, f64::NEG_INFINITY)?, 2)
    }
}

/// One at the first largest value along an axis. Ranking the maxima by position settles ties alike on every device.
pub(super) fn first_maxima(values: &Tensor, axis: usize) -> Result<Tensor> {
    let (count, dtype) = (values.dim(axis)?, values.dtype());
    let dims: Vec<usize> = (0..values.rank()).map(|other| if other == axis { count } else { 1 }).collect();
    let ranks =
        Tensor::arange(0, count as u32, values.device())?.to_dtype(dtype)?.affine(-1.0, count as f64)?;
    let is_maximum = |values: &Tensor| values.broadcast_eq(&values.max_keepdim(axis)?)?.to_dtype(dtype);
    Ok(is_maximum(&is_maximum(values)?.broadcast_mul(&ranks.reshape(dims)?)?)?)
}
