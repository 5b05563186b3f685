//! The kernels as candle operations, for any device and for float64.
//!
//! Convolutions and poolings all unfold the image into windows, and their adjoints fold it back.
//! That leaves out candle's own pooling and transposed convolution, which fail on some sizes.

use super::{Convolution, Flow, Gate, Kernels, Sink};
use crate::{Affine, DType, Device, Error, Geometry, Graph, Result, Shape, Tensor, tensors};

/// The values that one group may hold in activations and unfolded windows.
const GROUP_VALUES: usize = 1 << 24;
const MAX_GROUP: usize = 1024;

pub(crate) struct CandleKernels {
    /// A tensor with the network's number type and device.
    model: Tensor,
    group_size: usize,
}

impl CandleKernels {
    pub fn new(graph: &Graph, parameters: &Tensor, batch_size: Option<usize>) -> Self {
        let activations: usize = graph.stages().iter().map(|stage| stage.shape.size()).sum();
        let unfolded = graph.layers().iter().map(|layer| layer.fan_in() * layer.geometry.output.pixels());
        let largest = unfolded.chain([graph.parameter_count()]).max().unwrap_or(0);
        let fitting = (GROUP_VALUES / (activations + largest)).min(MAX_GROUP);
        Self { model: parameters.clone(), group_size: batch_size.unwrap_or(fitting).max(1) }
    }
}

/// An N×C×(H·W) tensor, once written.
type Buffer = Option<Tensor>;

fn filled(buffer: &Buffer) -> Result<&Tensor> {
    buffer.as_ref().ok_or(Error::NoSamples)
}

pub(crate) struct Windows {
    geometry: Geometry,
    /// By tap and output pixel, the input pixel. Padding points at one extra pixel past the last.
    sources: Tensor,
}

impl Windows {
    fn new(geometry: Geometry, device: &Device) -> Result<Self> {
        let pixels = geometry.output.pixels();
        let mut sources = vec![geometry.input.pixels() as u32; geometry.window.taps() * pixels];
        geometry.links().for_each(|link| sources[link.tap * pixels + link.output] = link.input as u32);
        Ok(Self { geometry, sources: Tensor::new(sources, device)? })
    }

    /// N×C×taps×(output pixels).
    fn unfold(&self, image: &Tensor, padding: f64) -> Result<Tensor> {
        let (rows, channels, _) = image.dims3()?;
        let extra = (Tensor::zeros((rows, channels, 1), image.dtype(), image.device())? + padding)?;
        let windows = Tensor::cat(&[image, &extra], 2)?.contiguous()?.index_select(&self.sources, 2)?;
        Ok(windows.reshape((rows, channels, self.geometry.window.taps(), ()))?)
    }

    /// The adjoint of `unfold` with zero padding.
    fn fold(&self, windows: &Tensor) -> Result<Tensor> {
        let (rows, input) = (windows.dim(0)?, self.geometry.input);
        let image =
            Tensor::zeros((rows, input.channels, input.pixels() + 1), windows.dtype(), windows.device())?;
        let windows = windows.contiguous()?.reshape((rows, input.channels, ()))?;
        Ok(image.index_add(&self.sources, &windows, 2)?.narrow(2, 0, input.pixels())?.contiguous()?)
    }

    /// N×fan_in×(output pixels).
    fn patches(&self, image: &Buffer) -> Result<Tensor> {
        Ok(self.unfold(filled(image)?, 0.0)?.flatten(1, 2)?)
    }

    /// One at the first largest value of each window, in the shape of `unfold`.
    fn winners(&self, image: &Tensor) -> Result<Tensor> {
        let windows = self.unfold(image, f64::NEG_INFINITY)?;
        let taps = self.geometry.window.taps();
        // Ranking the maxima by position settles ties the same way on every device.
        let ranks = Tensor::arange(0, taps as u32, image.device())?.to_dtype(image.dtype())?;
        let ranks = ranks.affine(-1.0, taps as f64)?.reshape((1, 1, taps, 1))?;
        let ranked =
            windows.broadcast_eq(&windows.max_keepdim(2)?)?.to_dtype(image.dtype())?.broadcast_mul(&ranks)?;
        Ok(ranked.broadcast_eq(&ranked.max_keepdim(2)?)?.to_dtype(image.dtype())?)
    }
}

pub(crate) struct AffinePlan {
    layer: Affine,
    windows: Windows,
}

impl AffinePlan {
    /// Each sample's gradient: N×outputs×fan_in for the weights and N×outputs for the biases.
    fn sample_gradients(&self, x: &Buffer, c: &Buffer) -> Result<(Tensor, Tensor)> {
        let c = filled(c)?;
        Ok((c.matmul(&self.windows.patches(x)?.t()?.contiguous()?)?, c.sum(2)?))
    }
}

/// The left side is made contiguous because candle's CPU product misreads some strided batches.
fn apply_matrix(matrix: &Tensor, batch: &Tensor) -> Result<Tensor> {
    Ok(matrix.broadcast_left(batch.dim(0)?)?.contiguous()?.matmul(batch)?)
}

fn pour(result: Tensor, sink: Sink<'_, Buffer>) -> Result<()> {
    let result = if sink.add { (result + filled(sink.to)?)? } else { result };
    let zero_where_off = |activation: &Tensor| activation.le(0.0)?.where_cond(&result.zeros_like()?, &result);
    *sink.to = Some(match sink.gate {
        Gate::Open => result.contiguous()?,
        Gate::Relu => zero_where_off(&result)?,
        Gate::Where(activation) => zero_where_off(filled(activation)?)?,
    });
    Ok(())
}

fn add_to(sum: &mut Option<Tensor>, addend: Tensor) -> Result<()> {
    *sum = Some(match sum.take() {
        Some(sum) => (sum + addend)?,
        None => addend,
    });
    Ok(())
}

impl Kernels for CandleKernels {
    type Buffer = Buffer;
    type Scratch = ();
    type Affine = AffinePlan;
    type Pool = Windows;
    /// The layer's slice of the flat vector, as is the gradient.
    type Weights = Option<Tensor>;
    type Gradient = Option<Tensor>;

    const THREADS_ITSELF: bool = true;

    fn group_size(&self) -> usize {
        self.group_size
    }

    fn plan_affine(&self, layer: &Affine) -> Result<AffinePlan> {
        Ok(AffinePlan { layer: layer.clone(), windows: self.plan_pool(layer.geometry)? })
    }

    fn plan_pool(&self, geometry: Geometry) -> Result<Windows> {
        Windows::new(geometry, self.model.device())
    }

    fn pack(&self, plans: &[AffinePlan], flat: &Tensor, to: &mut [Option<Tensor>], _: usize) -> Result<()> {
        for (AffinePlan { layer, .. }, to) in plans.iter().zip(to) {
            *to = Some(flat.narrow(0, layer.weight.start, layer.range().len())?);
        }
        Ok(())
    }

    fn load(&self, inputs: &Tensor, samples: &[usize], shape: Shape, to: &mut Buffer) -> Result<()> {
        let indices = Tensor::from_iter(samples.iter().map(|&sample| sample as i64), inputs.device())?;
        *to = Some(inputs.index_select(&indices, 0)?.reshape(((), shape.channels, shape.pixels()))?);
        Ok(())
    }

    fn write(&self, values: &[f64], shape: Shape, to: &mut Buffer) -> Result<()> {
        *to = Some(tensors::from_host(values, &self.model)?.reshape(((), shape.channels, shape.pixels()))?);
        Ok(())
    }

    fn read(&self, from: &Buffer, _: Shape, _: usize) -> Result<Vec<f64>> {
        tensors::to_host(filled(from)?)
    }

    fn convolve(
        &self,
        AffinePlan { layer, windows }: &AffinePlan,
        weights: &Option<Tensor>,
        kind: Convolution,
        from: &Buffer,
        sink: Sink<'_, Buffer>,
        _: &mut (),
    ) -> Result<()> {
        let weights = filled(weights)?;
        let matrix = weights.narrow(0, 0, layer.weight.len())?.reshape(((), layer.fan_in()))?;
        if kind == Convolution::Transposed {
            return pour(windows.fold(&apply_matrix(&matrix.t()?, filled(from)?)?)?, sink);
        }
        let mut result = apply_matrix(&matrix, &windows.patches(from)?)?;
        if kind != Convolution::Linear && !layer.bias.is_empty() {
            result = result
                .broadcast_add(&weights.narrow(0, layer.weight.len(), layer.bias.len())?.unsqueeze(1)?)?;
        }
        pour(result, sink)
    }

    fn pool(
        &self,
        windows: &Windows,
        maxima_of: Option<&Buffer>,
        flow: Flow,
        from: &Buffer,
        sink: Sink<'_, Buffer>,
        _: &mut (),
    ) -> Result<()> {
        let taps = windows.geometry.window.taps();
        let weights = match maxima_of {
            Some(activation) => windows.winners(filled(activation)?)?,
            None => {
                tensors::from_host(&vec![1.0 / taps as f64; taps], &self.model)?.reshape((1, 1, taps, 1))?
            }
        };
        let result = match flow {
            Flow::Forward => windows.unfold(filled(from)?, 0.0)?.broadcast_mul(&weights)?.sum(2)?,
            Flow::Back => windows.fold(&filled(from)?.unsqueeze(2)?.broadcast_mul(&weights)?)?,
        };
        pour(result, sink)
    }

    fn add_gradient(
        &self,
        plan: &AffinePlan,
        x: &Buffer,
        c: &Buffer,
        with_bias: bool,
        sum: &mut Option<Tensor>,
        _: &mut (),
    ) -> Result<()> {
        let (weights, biases) = plan.sample_gradients(x, c)?;
        let biases = if with_bias { biases.sum(0)? } else { biases.sum(0)?.zeros_like()? };
        let both = Tensor::cat(&[weights.sum(0)?.flatten_all()?, biases], 0)?;
        add_to(sum, both.narrow(0, 0, plan.layer.range().len())?)
    }

    fn gradient_norms(
        &self,
        plan: &AffinePlan,
        x: &Buffer,
        c: &Buffer,
        _: usize,
        _: &mut (),
    ) -> Result<Vec<[f64; 2]>> {
        let (weights, biases) = plan.sample_gradients(x, c)?;
        let norms =
            |rows: Tensor| tensors::to_host(&rows.flatten_from(1)?.to_dtype(DType::F64)?.sqr()?.sum(1)?);
        Ok(norms(weights)?.into_iter().zip(norms(biases)?).map(Into::into).collect())
    }

    fn gram(&self, buffers: &[Buffer], _: Shape, _: usize) -> Result<Vec<f64>> {
        let rows = buffers.iter().map(|buffer| Ok(filled(buffer)?.flatten_from(1)?));
        let stacked = Tensor::stack(&rows.collect::<Result<Vec<_>>>()?, 1)?.contiguous()?;
        tensors::to_host(&stacked.matmul(&stacked.t()?.contiguous()?)?)
    }

    fn drain_into(&self, sum: &mut Option<Tensor>, part: &mut Option<Tensor>, scale: f64) -> Result<()> {
        part.take().map_or(Ok(()), |part| add_to(sum, (part * scale)?))
    }

    fn drain_flat(&self, plans: &[AffinePlan], sums: &mut [Option<Tensor>], _: usize) -> Result<Tensor> {
        let zeros = |plan: &AffinePlan| {
            Tensor::zeros(plan.layer.range().len(), self.model.dtype(), self.model.device())
        };
        let pieces = plans.iter().zip(sums).map(|(plan, sum)| sum.take().map_or_else(|| zeros(plan), Ok));
        Ok(Tensor::cat(&pieces.collect::<Result<Vec<_>, _>>()?, 0)?)
    }
}
