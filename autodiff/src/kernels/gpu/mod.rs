//! The float32 kernels for NVIDIA GPUs: cuDNN's convolutions, and those in `source/` for all the rest.
//!
//! Only `cuda/` needs the toolkit. The rest is written on a [`Driver`], so every build compiles it.
#![allow(unsafe_code, reason = "kernels take raw device addresses")]

#[cfg(any(feature = "cuda", test))]
mod algorithm;
#[cfg_attr(not(feature = "cuda"), path = "no_cuda.rs")]
pub(crate) mod cuda;
mod driver;
mod layout;
mod queue;
mod scale;
mod sequences;
mod steps;
mod sums;

pub(crate) use driver::Rounding;
use driver::{Address, Driver, Problem, Unknown};
use layout::{Layer, QUAD, geometry_words, padded, quads, shape_words};
use queue::{Memory, Queue};
pub(crate) use steps::Steps;

use super::{Convolution, Flow, Gate, Heads, Kernels, Scaling, Shift, Side, Sink, Step, Tokens};
use crate::{Affine, DType, Error, Geometry, Graph, Ids, Masks, Result, Shape, Smooth, Tensor};

pub(crate) struct GpuKernels {
    queue: Queue,
    rounding: Rounding,
    /// The fewest floats for one sample in a buffer.
    buffer_size: usize,
    batch_size: Option<usize>,
    free_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Buffer {
    memory: Option<Memory>,
    rows: usize,
}

impl Buffer {
    /// The address of its samples, if they have room for this shape.
    fn holding(&self, rows: usize, shape: Shape) -> Result<Address> {
        Error::check_dimensions("a kernel's samples", &[rows], &[self.rows])?;
        filled(&self.memory)?.first(rows * padded(shape).size())
    }
}

fn filled(memory: &Option<Memory>) -> Result<&Memory> {
    memory.as_ref().ok_or(Error::NoSamples)
}

#[derive(Default)]
pub(crate) struct Scratch {
    workspace: Option<Memory>,
    folds: Option<Memory>,
    /// A smooth function's sums over its rows, or each sample's gradients of a normalisation.
    sums: Option<Memory>,
}

/// A layer's packed gradient. Until it is `written` it counts as zero, so it never has to be cleared.
#[derive(Default)]
pub(crate) struct Gradient {
    memory: Option<Memory>,
    written: bool,
}

impl GpuKernels {
    /// Without a `batch_size`, groups fit themselves to the memory that is free now.
    pub fn new(graph: &Graph, parameters: &Tensor, batch_size: Option<usize>) -> Result<Self> {
        if !crate::gpu::suits(parameters) {
            return Err(Error::gpu("the network", "its kernels need f32 parameters on a CUDA device"));
        }
        let device = parameters.device();
        let driver: Box<dyn Driver> = cuda::connect(device)?;
        let free_bytes = if batch_size.is_none() { cuda::free_bytes(device)? } else { 0 };
        let buffer_size = if graph.takes_tokens() { 0 } else { layout::buffer_size(graph) };
        Ok(Self {
            queue: Queue::new(driver, device),
            rounding: Rounding::Float32,
            buffer_size,
            batch_size,
            free_bytes,
        })
    }

    /// Makes a buffer ready to take `rows` samples, and returns its address.
    fn target(&self, buffer: &mut Buffer, rows: usize, shape: Shape) -> Result<Address> {
        let count = rows.saturating_mul(padded(shape).size().max(self.buffer_size));
        if count > layout::MOST_VALUES {
            return Err(Error::gpu(
                &format!("a batch of {rows} samples"),
                "an activation has over 2³⁰ values",
            ));
        }
        self.queue.reserve(&mut buffer.memory, count)?;
        buffer.rows = rows;
        buffer.holding(rows, shape)
    }

    /// The kernels' `Sink`.
    fn sink_words(&self, sink: Sink<'_, Buffer>, rows: usize, shape: Shape) -> Result<[u64; 4]> {
        let to = if sink.add { sink.to.holding(rows, shape)? } else { self.target(sink.to, rows, shape)? };
        let activation =
            if let Gate::Where(activation) = sink.gate { activation.holding(rows, shape)? } else { 0 };
        Ok([to, activation, sink.add.into(), matches!(sink.gate, Gate::Relu).into()])
    }

    /// Pads the given samples of `inputs`, or all of them.
    fn gather(
        &self,
        inputs: &Memory,
        samples: Option<&[usize]>,
        rows: usize,
        shape: Shape,
        to: &mut Buffer,
    ) -> Result<()> {
        let end = samples.map_or(rows, |samples| samples.iter().max().map_or(0, |last| last + 1));
        let indices = samples.map(|samples| self.queue.upload(samples.iter().map(|&at| at as i64).collect()));
        let indices = indices.transpose()?;
        let samples = indices.as_ref().map_or(Ok(0), |indices| indices.first(rows))?;
        let addresses = [inputs.first(end * shape.size())?, samples, self.target(to, rows, shape)?];
        // SAFETY: a `Gather`. The inputs reach to the last sample, and the other two hold `rows`.
        unsafe { self.queue.launch("gather", rows * quads(shape), &[&addresses, &shape_words(shape)]) }
    }

    /// Copies a layer between a whole flat vector and its packed form: `kernel` is "pack" or "unpack".
    fn repack(&self, kernel: &'static str, layer: &Layer, flat: &Memory, packed: &Memory) -> Result<()> {
        let (range, count) = (layer.affine.range(), layer.packed_count());
        let addresses = [flat.part(range.start, range.len())?.first(range.len())?, packed.first(count)?];
        // SAFETY: a `Repack`, with both sides of the layer's size.
        unsafe { self.queue.launch(kernel, count, &[&addresses, &layer.repack_words()]) }
    }

    /// One flat vector from each layer's packed values, where `None` is zero.
    fn unpack<'a>(
        &self,
        layers: &[Layer],
        packed: impl Iterator<Item = Option<&'a Memory>>,
    ) -> Result<Tensor> {
        let flat = self.queue.zeros(layers.last().map_or(0, |last| last.affine.range().end), DType::F32)?;
        for (layer, packed) in layers.iter().zip(packed) {
            packed.map_or(Ok(()), |packed| self.repack("unpack", layer, &flat, packed))?;
        }
        // The tensor may go on to another stream, which knows nothing of these launches.
        self.queue.wait()?;
        Ok(flat.into_tensor())
    }

    fn problem(&self, layer: &Layer, unknown: Unknown, rows: usize) -> Problem {
        Problem { unknown, rounding: self.rounding, rows, geometry: layer.geometry }
    }
}

impl Kernels for GpuKernels {
    type Buffer = Buffer;
    type Scratch = Scratch;
    type Affine = Layer;
    type Pool = Geometry;
    type Weights = Option<Memory>;
    type Gradient = Gradient;

    const THREADS_ITSELF: bool = true;

    fn group_size(&self, graph: &Graph) -> usize {
        self.batch_size.map_or_else(|| layout::group_size(graph, self.free_bytes), |size| size.max(1))
    }

    fn plan_affine(&self, affine: &Affine) -> Result<Layer> {
        let layer = Layer::new(affine);
        if layer.packed_count() > layout::MOST_VALUES {
            return Err(Error::gpu(&affine.name, "it has over 2³⁰ padded weights"));
        }
        Ok(layer)
    }

    fn plan_pool(&self, geometry: Geometry) -> Result<Geometry> {
        Ok(geometry)
    }

    fn pack(&self, layers: &[Layer], flat: &Tensor, to: &mut [Option<Memory>], _: usize) -> Result<()> {
        let flat = self.queue.borrow(flat, DType::F32)?;
        for (layer, to) in layers.iter().zip(to) {
            self.repack("pack", layer, &flat, self.queue.reserve(to, layer.packed_count())?)?;
        }
        // candle's default stream is one for each thread, and another thread may run the next pass.
        self.queue.wait()
    }

    fn load(&self, inputs: &Tensor, samples: &[usize], shape: Shape, to: &mut Buffer) -> Result<()> {
        self.gather(&self.queue.borrow(inputs, DType::F32)?, Some(samples), samples.len(), shape, to)
    }

    fn write(&self, values: &[f64], shape: Shape, to: &mut Buffer) -> Result<()> {
        let uploaded = self.queue.upload(values.iter().map(|&value| value as f32).collect())?;
        self.gather(&uploaded, None, values.len() / shape.size(), shape, to)
    }

    fn read(&self, from: &Buffer, shape: Shape, rows: usize) -> Result<Vec<f64>> {
        let count = rows * shape.size();
        let plain = self.queue.zeros(count, DType::F32)?;
        let addresses = [from.holding(rows, shape)?, plain.first(count)?];
        // SAFETY: an `Unpad`, with `rows` samples on both sides.
        unsafe { self.queue.launch("unpad", count, &[&addresses, &shape_words(shape)])? };
        Ok(self.queue.download::<f32>(plain)?.into_iter().map(f64::from).collect())
    }

    fn convolve(
        &self,
        layer: &Layer,
        weights: &Option<Memory>,
        kind: Convolution,
        from: &Buffer,
        sink: Sink<'_, Buffer>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (Geometry { input, output, .. }, rows, weights) = (layer.geometry, from.rows, filled(weights)?);
        let (is_gated, add) = (!matches!(sink.gate, Gate::Open), sink.add);
        let (unknown, shape) =
            if kind == Convolution::Transposed { (Unknown::Input, input) } else { (Unknown::Output, output) };
        let [to, activation, _, relu] = self.sink_words(sink, rows, shape)?;
        let filter = weights.first(layer.weight_count())?;
        let operands = match unknown {
            Unknown::Input => [to, filter, from.holding(rows, output)?],
            _ => [from.holding(rows, input)?, filter, to],
        };
        let mut problem = self.problem(layer, unknown, rows);
        if kind == Convolution::Affine(Masks::Exact) {
            problem.rounding = Rounding::Direct;
        }
        // SAFETY: all three addresses were checked against the layer's sizes just above.
        unsafe { self.queue.convolve(&problem, operands, add, &mut scratch.workspace)? };

        let bias = match matches!(kind, Convolution::Affine(_)) && layer.has_bias() {
            true => weights.part(layer.weight_count(), layer.units())?.first(layer.units())?,
            false if is_gated => 0,
            false => return Ok(()),
        };
        let words = [to, activation, true.into(), relu, bias, (shape.channels / QUAD) as u64];
        // SAFETY: a `Finish` on the result. There is a bias only for the output, with one for each channel.
        unsafe { self.queue.launch("finish", rows * quads(shape), &[&words]) }
    }

    fn pool(
        &self,
        &geometry: &Geometry,
        maxima_of: Option<&Buffer>,
        flow: Flow,
        from: &Buffer,
        sink: Sink<'_, Buffer>,
        _: &mut Scratch,
    ) -> Result<()> {
        let (Geometry { input, output, .. }, rows) = (geometry, from.rows);
        let (kernel, source, shape) =
            if flow == Flow::Forward { ("pool", input, output) } else { ("pool_back", output, input) };
        let maxima_of = maxima_of.map_or(Ok(0), |activation| activation.holding(rows, input))?;
        let (sink, sources) = (self.sink_words(sink, rows, shape)?, [from.holding(rows, source)?, maxima_of]);
        // SAFETY: a `Pool`, whose buffers hold `rows` samples. The builder lets no window lie wholly in the padding.
        unsafe {
            self.queue.launch(kernel, rows * quads(shape), &[&sink, &sources, &geometry_words(geometry)])
        }
    }

    fn add_gradient(
        &self,
        layer: &Layer,
        x: &Buffer,
        c: &Buffer,
        with_bias: bool,
        sum: &mut Gradient,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (Geometry { input, output, .. }, rows) = (layer.geometry, c.rows);
        let add = std::mem::replace(&mut sum.written, true);
        let sum = self.queue.reserve(&mut sum.memory, layer.packed_count())?;
        let operands = [x.holding(rows, input)?, sum.first(layer.weight_count())?, c.holding(rows, output)?];
        let problem = self.problem(layer, Unknown::Weights, rows);
        // SAFETY: all three addresses were checked against the layer's sizes just above.
        unsafe { self.queue.convolve(&problem, operands, add, &mut scratch.workspace)? };
        if !layer.has_bias() || (add && !with_bias) {
            return Ok(());
        }
        let pixels = if with_bias { rows * output.pixels() } else { 0 };
        let biases = sum.part(layer.weight_count(), layer.units())?;
        sums::fold(&self.queue, filled(&c.memory)?, [pixels, layer.units()], &biases, add, &mut scratch.folds)
    }

    fn gradient_norms(
        &self,
        layer: &Layer,
        x: &Buffer,
        c: &Buffer,
        rows: usize,
        _: &mut Scratch,
    ) -> Result<Vec<[f64; 2]>> {
        sums::gradient_norms(&self.queue, layer, x, c, rows)
    }

    fn scale(
        &self,
        scaling: Scaling<'_, Self>,
        weights: &Option<Memory>,
        x: &Buffer,
        sink: Sink<'_, Buffer>,
        _: &mut Scratch,
    ) -> Result<()> {
        scale::apply(self, &scaling, weights, x, sink)
    }

    fn add_scale_gradient(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Buffer; 2],
        sum: &mut Gradient,
        scratch: &mut Scratch,
    ) -> Result<()> {
        scale::add_gradient(&self.queue, &scaling, x_and_c, sum, scratch)
    }

    fn scale_gradient_norms(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Buffer; 2],
        _: usize,
        scratch: &mut Scratch,
    ) -> Result<Vec<[f64; 2]>> {
        scale::gradient_norms(&self.queue, &scaling, x_and_c, scratch)
    }

    fn look_up(
        &self,
        layer: &Layer,
        table: &Option<Memory>,
        ids: Ids,
        tokens: Tokens<'_, Buffer>,
        sink: Sink<'_, Buffer>,
    ) -> Result<()> {
        sequences::look_up(self, layer, filled(table)?, ids, &tokens, sink)
    }

    fn add_look_up_gradient(
        &self,
        layer: &Layer,
        ids: Ids,
        tokens: Tokens<'_, Buffer>,
        c: &Buffer,
        sum: &mut Gradient,
    ) -> Result<()> {
        sequences::add_look_up_gradient(&self.queue, layer, ids, &tokens, c, sum)
    }

    fn shift(&self, shift: Shift, from: &Buffer, sink: Sink<'_, Buffer>) -> Result<()> {
        sequences::shift(self, shift, from, sink)
    }

    fn attend(
        &self,
        heads: Heads,
        unknown: Side,
        sides: [&Buffer; 2],
        sink: Sink<'_, Buffer>,
        _: &mut Scratch,
    ) -> Result<()> {
        sequences::attend(self, heads, unknown, sides, sink)
    }

    fn smooth(
        &self,
        function: Smooth,
        x: (&Buffer, Shape),
        step: Step<&Buffer>,
        tokens: Tokens<'_, Buffer>,
        sink: Sink<'_, Buffer>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        sequences::smooth(self, function, x, step, &tokens, sink, scratch)
    }

    fn gram(&self, buffers: &[Buffer], shape: Shape, rows: usize) -> Result<Vec<f64>> {
        sums::gram(&self.queue, buffers, shape, rows)
    }

    fn drain_into(&self, sum: &mut Gradient, part: &mut Gradient, scale: f64, _: usize) -> Result<()> {
        if !std::mem::take(&mut part.written) {
            return Ok(());
        }
        let (part, add) = (filled(&part.memory)?, std::mem::replace(&mut sum.written, true));
        let count = part.count();
        let to = self.queue.reserve(&mut sum.memory, count)?.first(count)?;
        // SAFETY: an `AddScaled`, with `count` values on both sides.
        unsafe {
            self.queue.launch("add_scaled", count, &[&[part.first(count)?, to, scale.to_bits(), add.into()]])
        }
    }

    fn drain_flat(
        &self,
        layers: &[Layer],
        sums: &mut [Gradient],
        _: Option<&Tensor>,
        _: usize,
    ) -> Result<Tensor> {
        let written = sums
            .iter_mut()
            .map(|Gradient { memory, written }| memory.as_ref().filter(|_| std::mem::take(written)));
        self.unpack(layers, written)
    }
}
