//! The kernels as candle operations, for any device and for float64.
//!
//! The pixels of all samples are the rows of one matrix product, which also suits a few very large samples.

mod smooth;
mod windows;

use self::windows::Windows;
use super::{Convolution, Flow, Gate, Heads, Kernels, Scaling, Shift, Side, Sink, Step, Tokens};
use crate::{Affine, DType, Device, Error, Geometry, Graph, Ids, Result, Shape, Smooth, Tensor, tensors};

/// The values that one group may hold in activations, unfolded windows and each sample's gradient of a layer.
const GROUP_VALUES: usize = 1 << 24;
const MAX_GROUP: usize = 1024;

pub(crate) struct CandleKernels {
    dtype: DType,
    device: Device,
    batch_size: Option<usize>,
}

impl CandleKernels {
    pub fn new(parameters: &Tensor, batch_size: Option<usize>) -> Self {
        Self { dtype: parameters.dtype(), device: parameters.device().clone(), batch_size }
    }

    fn zeros(&self, dims: impl Into<candle_core::Shape>) -> Result<Tensor> {
        Ok(Tensor::zeros(dims, self.dtype, &self.device)?)
    }
}

/// An N×(H·W)×C tensor, once written.
type Buffer = Option<Tensor>;

/// A layer's weights as units×(taps·C), and its biases. In a gradient, `None` is zero.
type Weights = [Option<Tensor>; 2];

fn filled(buffer: &Buffer) -> Result<&Tensor> {
    buffer.as_ref().ok_or(Error::NoSamples)
}

pub(crate) struct AffinePlan {
    layer: Affine,
    windows: Windows,
}

impl AffinePlan {
    /// N×(output pixels)×fan_in.
    fn patches(&self, image: &Buffer) -> Result<Tensor> {
        Ok(self.windows.unfold(filled(image)?, 0.0)?.flatten_from(2)?)
    }

    /// Swaps each unit's channels with its taps. `middle` is the size of whichever comes first now.
    fn reorder(&self, weights: &Tensor, middle: usize) -> Result<Tensor> {
        let units = self.layer.geometry.output.channels;
        Ok(weights.reshape((units, middle, ()))?.transpose(1, 2)?.reshape((units, ()))?)
    }

    /// The table's row for each token of each sample. Past its rows comes the number of one more.
    fn rows(&self, ids: Ids, tokens: &Tokens<'_, Buffer>) -> Result<Tensor> {
        let (tokens, Geometry { input, output, .. }) = (filled(tokens.buffer)?, self.layer.geometry);
        Ok(match ids {
            Ids::Channel(channel) => {
                tokens.narrow(2, channel, 1)?.flatten_all()?.to_dtype(DType::U32)?.contiguous()?
            }
            Ids::Positions => {
                let rows = (0..tokens.dim(0)?)
                    .flat_map(|_| 0..input.pixels())
                    .map(|pixel| pixel.min(output.channels) as u32);
                Tensor::from_iter(rows, tokens.device())?
            }
        })
    }
}

impl Scaling<'_, CandleKernels> {
    fn map(&self, x: &Tensor, [factors, biases]: &Weights) -> Result<Tensor> {
        let scaled = x.broadcast_mul(&filled(factors)?.flatten_all()?)?;
        Ok(if self.is_value { scaled.broadcast_add(filled(biases)?)? } else { scaled })
    }

    fn input(&self, x: &Buffer) -> Result<Tensor> {
        self.frozen.map_or(filled(x).cloned(), |frozen| self.map(filled(x)?, frozen))
    }

    /// Each sample's gradients of γ and of β.
    fn gradients(&self, [x, c]: [&Buffer; 2]) -> Result<[Tensor; 2]> {
        Ok([(self.input(x)? * filled(c)?)?.sum(1)?, filled(c)?.sum(1)?])
    }
}

/// Multiplies the last axis of `batch` by a matrix.
fn times(batch: &Tensor, matrix: &Tensor) -> Result<Tensor> {
    Ok(batch.flatten_to(1)?.matmul(matrix)?.reshape((batch.dim(0)?, batch.dim(1)?, ()))?)
}

/// The left side is made contiguous because candle's CPU product misreads some strided batches.
fn batch_product(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    Ok(left.contiguous()?.matmul(&right.contiguous()?)?)
}

fn sample_squares(gradients: [Tensor; 2]) -> Result<Vec<[f64; 2]>> {
    let [weights, biases] =
        gradients.map(|rows| tensors::to_host(&rows.flatten_from(1)?.to_dtype(DType::F64)?.sqr()?.sum(1)?));
    Ok(weights?.into_iter().zip(biases?).map(Into::into).collect())
}

/// From N×C×H×W in row-major order.
fn channels_last(values: &Tensor, shape: Shape) -> Result<Buffer> {
    Ok(Some(values.reshape(((), shape.channels, shape.pixels()))?.transpose(1, 2)?.contiguous()?))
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
    type Weights = Weights;
    type Gradient = Weights;

    const THREADS_ITSELF: bool = true;

    fn group_size(&self, graph: &Graph) -> usize {
        let sizes = |layer: &Affine| [layer.fan_in() * layer.geometry.output.pixels(), layer.weight.len()];
        let largest = graph.layers().iter().flat_map(sizes).max().unwrap_or(0);
        self.batch_size.unwrap_or((GROUP_VALUES / (graph.activation_count() + largest)).min(MAX_GROUP)).max(1)
    }

    fn plan_affine(&self, layer: &Affine) -> Result<AffinePlan> {
        Ok(AffinePlan { layer: layer.clone(), windows: self.plan_pool(layer.geometry)? })
    }

    fn plan_pool(&self, geometry: Geometry) -> Result<Windows> {
        Windows::new(geometry, &self.device)
    }

    fn pack(&self, plans: &[AffinePlan], flat: &Tensor, to: &mut [Weights], _: usize) -> Result<()> {
        for (plan, to) in plans.iter().zip(to) {
            let Affine { weight, bias, geometry, .. } = &plan.layer;
            let weights =
                plan.reorder(&flat.narrow(0, weight.start, weight.len())?, geometry.input.channels)?;
            *to = [
                Some(weights),
                (!bias.is_empty()).then(|| flat.narrow(0, bias.start, bias.len())).transpose()?,
            ];
        }
        Ok(())
    }

    fn load(&self, inputs: &Tensor, samples: &[usize], shape: Shape, to: &mut Buffer) -> Result<()> {
        let indices = Tensor::from_iter(samples.iter().map(|&sample| sample as i64), inputs.device())?;
        *to = channels_last(&inputs.index_select(&indices, 0)?, shape)?;
        Ok(())
    }

    fn write(&self, values: &[f64], shape: Shape, to: &mut Buffer) -> Result<()> {
        let values = Tensor::new(values, &Device::Cpu)?;
        *to = channels_last(&tensors::convert(&values, self.dtype, &self.device)?, shape)?;
        Ok(())
    }

    fn read(&self, from: &Buffer, _: Shape, _: usize) -> Result<Vec<f64>> {
        tensors::to_host(&filled(from)?.transpose(1, 2)?)
    }

    fn convolve(
        &self,
        plan: &AffinePlan,
        [matrix, biases]: &Weights,
        kind: Convolution,
        from: &Buffer,
        sink: Sink<'_, Buffer>,
        _: &mut (),
    ) -> Result<()> {
        if kind == Convolution::Transposed {
            return pour(plan.windows.fold(&times(filled(from)?, filled(matrix)?)?)?, sink);
        }
        let result = times(&plan.patches(from)?, &filled(matrix)?.t()?)?;
        match biases {
            Some(biases) if kind != Convolution::Linear => pour(result.broadcast_add(biases)?, sink),
            _ => pour(result, sink),
        }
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
        let (from, taps) = (filled(from)?, windows.geometry.window.taps());
        let weights = match maxima_of {
            _ if taps == 1 && flow == Flow::Forward => {
                return pour(windows.unfold(from, 0.0)?.squeeze(2)?, sink);
            }
            _ if taps == 1 => return pour(windows.fold(from)?, sink),
            Some(activation) => windows.winners(filled(activation)?)?,
            None => (self.zeros((taps, 1))? + 1.0 / taps as f64)?,
        };
        let result = match flow {
            Flow::Forward => windows.unfold(from, 0.0)?.broadcast_mul(&weights)?.sum(2)?,
            Flow::Back => windows.fold(&from.unsqueeze(2)?.broadcast_mul(&weights)?)?,
        };
        pour(result, sink)
    }

    fn add_gradient(
        &self,
        plan: &AffinePlan,
        x: &Buffer,
        c: &Buffer,
        with_bias: bool,
        [weights, biases]: &mut Weights,
        _: &mut (),
    ) -> Result<()> {
        let c = filled(c)?.flatten_to(1)?;
        if with_bias && !plan.layer.bias.is_empty() {
            add_to(biases, c.sum(0)?)?;
        }
        add_to(weights, c.t()?.matmul(&plan.patches(x)?.flatten_to(1)?)?)
    }

    fn gradient_norms(
        &self,
        plan: &AffinePlan,
        x: &Buffer,
        c: &Buffer,
        _: usize,
        _: &mut (),
    ) -> Result<Vec<[f64; 2]>> {
        sample_squares([batch_product(&filled(c)?.t()?, &plan.patches(x)?)?, filled(c)?.sum(1)?])
    }

    fn scale(
        &self,
        scaling: Scaling<'_, Self>,
        weights: &Weights,
        x: &Buffer,
        sink: Sink<'_, Buffer>,
        _: &mut (),
    ) -> Result<()> {
        pour(scaling.map(&scaling.input(x)?, weights)?, sink)
    }

    fn add_scale_gradient(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Buffer; 2],
        [weights, biases]: &mut Weights,
        _: &mut (),
    ) -> Result<()> {
        let [gammas, betas] = scaling.gradients(x_and_c)?;
        if scaling.is_value {
            add_to(biases, betas.sum(0)?)?;
        }
        add_to(weights, gammas.sum(0)?)
    }

    fn scale_gradient_norms(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Buffer; 2],
        _: usize,
        _: &mut (),
    ) -> Result<Vec<[f64; 2]>> {
        sample_squares(scaling.gradients(x_and_c)?)
    }

    fn look_up(
        &self,
        plan: &AffinePlan,
        [table, _]: &Weights,
        ids: Ids,
        tokens: Tokens<'_, Buffer>,
        sink: Sink<'_, Buffer>,
    ) -> Result<()> {
        let shape = plan.layer.geometry.input;
        let table = filled(table)?.pad_with_zeros(0, 0, (ids == Ids::Positions).into())?.contiguous()?;
        pour(
            table.index_select(&plan.rows(ids, &tokens)?, 0)?.reshape((
                (),
                shape.pixels(),
                shape.channels,
            ))?,
            sink,
        )
    }

    fn add_look_up_gradient(
        &self,
        plan: &AffinePlan,
        ids: Ids,
        tokens: Tokens<'_, Buffer>,
        c: &Buffer,
        [sum, _]: &mut Weights,
    ) -> Result<()> {
        let Geometry { input, output, .. } = plan.layer.geometry;
        let table = self.zeros((output.channels + 1, input.channels))?;
        add_to(
            sum,
            table.index_add(&plan.rows(ids, &tokens)?, &filled(c)?.flatten_to(1)?, 0)?.narrow(
                0,
                0,
                output.channels,
            )?,
        )
    }

    fn shift(&self, shift: Shift, from: &Buffer, sink: Sink<'_, Buffer>) -> Result<()> {
        let targets = shift.targets();
        let moved =
            (filled(from)?.narrow(1, targets.start.saturating_add_signed(-shift.by), targets.len())?
                * shift.factor)?;
        pour(moved.pad_with_zeros(1, targets.start, shift.to.pixels() - targets.end)?, sink)
    }

    fn attend(
        &self,
        heads: Heads,
        unknown: Side,
        sides: [&Buffer; 2],
        sink: Sink<'_, Buffer>,
        _: &mut (),
    ) -> Result<()> {
        // N×heads×tokens×(keys or channels).
        let [first, second] = sides.map(|side| {
            let side = filled(side)?;
            Ok::<_, Error>(side.reshape((side.dim(0)?, side.dim(1)?, heads.count, ()))?.transpose(1, 2)?)
        });
        let result = match unknown {
            Side::Pairs => batch_product(&first?, &second?.t()?)?,
            Side::Queries => batch_product(&first?, &second?)?,
            // Transposing the narrow side and the result is cheaper than transposing the pairs.
            Side::Keys => batch_product(&second?.t()?, &first?)?.t()?,
        };
        pour(result.transpose(1, 2)?.flatten_from(2)?, sink)
    }

    fn smooth(
        &self,
        function: Smooth,
        (x, _): (&Buffer, Shape),
        step: Step<&Buffer>,
        tokens: Tokens<'_, Buffer>,
        sink: Sink<'_, Buffer>,
        _: &mut (),
    ) -> Result<()> {
        pour(smooth::apply(function, filled(x)?, step.try_map(filled)?, filled(tokens.buffer)?)?, sink)
    }

    fn gram(&self, buffers: &[Buffer], _: Shape, _: usize) -> Result<Vec<f64>> {
        let rows = buffers.iter().map(|buffer| Ok(filled(buffer)?.flatten_from(1)?));
        let stacked = Tensor::stack(&rows.collect::<Result<Vec<_>>>()?, 1)?;
        tensors::to_host(&batch_product(&stacked, &stacked.t()?)?)
    }

    fn drain_into(&self, sum: &mut Weights, part: &mut Weights, scale: f64, _: usize) -> Result<()> {
        sum.iter_mut()
            .zip(part)
            .try_for_each(|(sum, part)| part.take().map_or(Ok(()), |part| add_to(sum, (part * scale)?)))
    }

    fn drain_flat(
        &self,
        plans: &[AffinePlan],
        sums: &mut [Weights],
        _: Option<&Tensor>,
        _: usize,
    ) -> Result<Tensor> {
        let mut pieces = Vec::new();
        for (plan, [weights, biases]) in plans.iter().zip(sums) {
            let Affine { weight, bias, geometry, .. } = &plan.layer;
            pieces.push(match weights.take() {
                Some(weights) => plan.reorder(&weights, geometry.window.taps())?.flatten_all()?,
                None => self.zeros(weight.len())?,
            });
            if !bias.is_empty() {
                pieces.push(biases.take().map_or_else(|| self.zeros(bias.len()), Ok)?);
            }
        }
        Ok(Tensor::cat(&pieces, 0)?)
    }
}
