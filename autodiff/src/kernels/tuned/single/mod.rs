//! The float32 CPU kernels for one sample at a time. Channels lie in the SIMD lanes.
//!
//! An activation is `[pixel][block]` of vectors, each holding a block of channels. Lanes past the last channel
//! are zero. Pooling, shifts and activations treat all channels alike, so they are the kernels for many samples.

mod attention;
mod convolution;
mod lookup;
mod scale;
mod smooth;
mod turn;

use self::convolution::Convolutions;
use super::buffer::{Image, Vectors};
use super::gram::{carry, dot, gram};
use super::packing::Packing;
use super::pool::PoolPlan;
use super::shift;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, vectorised};
use super::smooth::Operands;
use super::sums::{self, Sum};
use super::weights::{self, Weights};
use super::writer::Writer;
use crate::kernels::{Convolution, Flow, Heads, Kernels, Scaling, Shift, Side, Sink, Step, Tokens};
use crate::tensors::with_f32;
use crate::{Affine, Geometry, Graph, Ids, Result, Shape, Smooth, Tensor};

pub(super) struct Single<S>(pub S);

/// Whether these kernels are of use: dense layers alone are bound by reading their weights.
pub(super) fn suits(graph: &Graph) -> bool {
    graph.layers().iter().any(|layer| layer.geometry.output.pixels() > 1)
}

pub(super) struct Scratch<S: Isa> {
    threads: usize,
    /// A product's results, before they are put in order.
    staged: Vectors<S>,
    /// One for each thread.
    unsummed: Vec<Vectors<S>>,
    gradient: Vectors<S>,
    /// Attention's keys in the lanes, and its heads' results side by side.
    turned: Vectors<S>,
    joined: Vectors<S>,
    smooth: smooth::Scratch<S>,
}

impl<S: Isa> Default for Scratch<S> {
    fn default() -> Self {
        let (staged, unsummed, gradient, turned, joined, smooth) = Default::default();
        Self { threads: 1, staged, unsummed, gradient, turned, joined, smooth }
    }
}

/// The shape in vectors.
fn in_blocks(shape: Shape, lanes: usize) -> Shape {
    Shape { channels: shape.channels.div_ceil(lanes), ..shape }
}

/// The float that holds each value of a sample, in C×H×W order.
fn places(shape: Shape, lanes: usize) -> impl Iterator<Item = usize> {
    let step = shape.channels.next_multiple_of(lanes);
    (0..shape.channels).flat_map(move |channel| (0..shape.pixels()).map(move |pixel| pixel * step + channel))
}

/// A token's number in the network's input.
fn token<S: Isa>(tokens: &Tokens<'_, Image<S>>, pixel: usize, sequence: usize) -> f32 {
    let numbers: &[f32] = bytemuck::cast_slice(&tokens.buffer.values);
    numbers[pixel * tokens.shape.channels.next_multiple_of(S::LANES) + sequence]
}

impl<S: Isa> Single<S> {
    fn fill(&self, value: impl Fn(usize) -> f32, shape: Shape, to: &mut Image<S>) {
        let to: &mut [f32] = bytemuck::cast_slice_mut(to.stacked(in_blocks(shape, S::LANES).size(), 1));
        to.fill(0.0);
        places(shape, S::LANES).enumerate().for_each(|(index, place)| to[place] = value(index));
    }

    /// The squared norms, in the weights and in the biases, of the gradient that `add` adds.
    fn norms(
        &self,
        packing: &Packing,
        scratch: &mut Scratch<S>,
        add: impl FnOnce(&mut [Vector<S>], &mut Scratch<S>),
    ) -> Vec<[f64; 2]> {
        let (simd, mut memory, mut squares) =
            (self.0, std::mem::take(&mut scratch.gradient), [[0.0; MAX_LANES]; 2]);
        let gradient = memory.sized(packing.panels.total_len());
        gradient.fill(Lanes::zero(simd).1);
        add(gradient, scratch);
        vectorised!(simd, {
            for panel in gradient.chunks(packing.panels.len) {
                let (weights, biases) = panel.split_at(packing.bias_place());
                carry(&mut squares[0], dot(simd, weights, weights));
                carry(&mut squares[1], dot(simd, biases, biases));
            }
        });
        scratch.gradient = memory;
        vec![squares.map(|lanes| lanes.iter().sum())]
    }
}

impl<S: Isa> Kernels for Single<S> {
    type Buffer = Image<S>;
    type Scratch = Scratch<S>;
    type Affine = Convolutions;
    type Pool = PoolPlan;
    type Weights = Weights<S>;
    type Gradient = Sum<S>;

    const THREADS_ITSELF: bool = false;

    fn group_size(&self, _: &Graph) -> usize {
        1
    }

    fn lend_threads(&self, threads: usize, scratch: &mut Scratch<S>) {
        scratch.threads = threads;
    }

    fn plan_affine(&self, layer: &Affine) -> Result<Convolutions> {
        Ok(Convolutions::new(layer, S::LANES))
    }

    fn plan_pool(&self, geometry: Geometry) -> Result<PoolPlan> {
        let [input, output] = [geometry.input, geometry.output].map(|shape| in_blocks(shape, S::LANES));
        Ok(PoolPlan::new(Geometry { input, output, ..geometry }, 1))
    }

    fn pack(
        &self,
        plans: &[Convolutions],
        flat: &Tensor,
        to: &mut [Weights<S>],
        threads: usize,
    ) -> Result<()> {
        weights::pack(self.0, plans, flat, to, threads)
    }

    fn load(&self, inputs: &Tensor, samples: &[usize], shape: Shape, to: &mut Image<S>) -> Result<()> {
        with_f32(inputs, |inputs| self.fill(|index| inputs[samples[0] * shape.size() + index], shape, to))
    }

    fn write(&self, values: &[f64], shape: Shape, to: &mut Image<S>) -> Result<()> {
        self.fill(|index| values[index] as f32, shape, to);
        Ok(())
    }

    fn read(&self, from: &Image<S>, shape: Shape, _: usize) -> Result<Vec<f64>> {
        let from: &[f32] = bytemuck::cast_slice(&from.values);
        Ok(places(shape, S::LANES).map(|place| from[place].into()).collect())
    }

    fn convolve(
        &self,
        plan: &Convolutions,
        weights: &Weights<S>,
        kind: Convolution,
        from: &Image<S>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let (weights, from) = (&weights.panels, &from.values);
        match kind {
            Convolution::Transposed => {
                plan.backward(weights, from, Writer::new(self.0, sink, plan.input.size()), scratch);
            }
            _ => {
                let writer = Writer::new(self.0, sink, plan.output.size());
                plan.forward((weights, kind != Convolution::Linear), from, writer, scratch);
            }
        }
        Ok(())
    }

    fn pool(
        &self,
        plan: &PoolPlan,
        maxima_of: Option<&Image<S>>,
        flow: Flow,
        from: &Image<S>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        plan.apply(self.0, maxima_of, flow, from, sink, &mut scratch.staged);
        Ok(())
    }

    fn add_gradient(
        &self,
        plan: &Convolutions,
        x: &Image<S>,
        c: &Image<S>,
        with_bias: bool,
        sum: &mut Sum<S>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        plan.add_gradient(self.0, [x, c], with_bias, sum.panels(&plan.packing), scratch);
        Ok(())
    }

    fn gradient_norms(
        &self,
        plan: &Convolutions,
        x: &Image<S>,
        c: &Image<S>,
        _: usize,
        scratch: &mut Scratch<S>,
    ) -> Result<Vec<[f64; 2]>> {
        Ok(self.norms(&plan.packing, scratch, |sum, scratch| {
            plan.add_gradient(self.0, [x, c], true, sum, scratch)
        }))
    }

    fn scale(
        &self,
        scaling: Scaling<'_, Self>,
        weights: &Weights<S>,
        x: &Image<S>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        scale::apply(self.0, &scaling, weights, x, sink, &mut scratch.staged);
        Ok(())
    }

    fn add_scale_gradient(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Image<S>; 2],
        sum: &mut Sum<S>,
        _: &mut Scratch<S>,
    ) -> Result<()> {
        scale::add_gradient(self.0, &scaling, x_and_c, sum.panels(&scaling.plan.packing));
        Ok(())
    }

    fn scale_gradient_norms(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Image<S>; 2],
        _: usize,
        scratch: &mut Scratch<S>,
    ) -> Result<Vec<[f64; 2]>> {
        Ok(self.norms(&scaling.plan.packing, scratch, |sum, _| {
            scale::add_gradient(self.0, &scaling, x_and_c, sum)
        }))
    }

    fn look_up(
        &self,
        plan: &Convolutions,
        table: &Weights<S>,
        ids: Ids,
        tokens: Tokens<'_, Image<S>>,
        sink: Sink<'_, Image<S>>,
    ) -> Result<()> {
        lookup::look_up(self.0, plan, &table.panels, ids, &tokens, sink);
        Ok(())
    }

    fn add_look_up_gradient(
        &self,
        plan: &Convolutions,
        ids: Ids,
        tokens: Tokens<'_, Image<S>>,
        c: &Image<S>,
        sum: &mut Sum<S>,
    ) -> Result<()> {
        lookup::add_gradient(plan, ids, &tokens, &c.values, sum.panels(&plan.packing));
        Ok(())
    }

    fn shift(&self, shift: Shift, image: &Image<S>, sink: Sink<'_, Image<S>>) -> Result<()> {
        let [from, to] = [shift.from, shift.to].map(|shape| in_blocks(shape, S::LANES));
        shift::apply(self.0, Shift { from, to, ..shift }, image, sink);
        Ok(())
    }

    fn attend(
        &self,
        heads: Heads,
        unknown: Side,
        sides: [&Image<S>; 2],
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let writer = Writer::new(self.0, sink, in_blocks(heads.shape(unknown), S::LANES).size());
        attention::attend(heads, unknown, sides.map(|side| &side.values[..]), writer, scratch);
        Ok(())
    }

    fn smooth(
        &self,
        function: Smooth,
        (x, shape): (&Image<S>, Shape),
        step: Step<&Image<S>>,
        tokens: Tokens<'_, Image<S>>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let step = step.map(|image| &image.values[..]);
        let operands = Operands { simd: self.0, x: &x.values, shape, step, tokens };
        smooth::apply(function, operands, sink, &mut scratch.smooth);
        Ok(())
    }

    fn gram(&self, buffers: &[Image<S>], shape: Shape, _: usize) -> Result<Vec<f64>> {
        let (by_lane, entries) =
            (gram(self.0, buffers, in_blocks(shape, S::LANES).size(), S::LANES), buffers.len().pow(2));
        Ok((0..entries).map(|entry| by_lane[entry..].iter().step_by(entries).sum()).collect())
    }

    fn drain_into(&self, sum: &mut Sum<S>, part: &mut Sum<S>, scale: f64, threads: usize) -> Result<()> {
        sum.take(self.0, part, scale as f32, threads);
        Ok(())
    }

    fn drain_flat(
        &self,
        plans: &[Convolutions],
        sums: &mut [Sum<S>],
        spare: Option<&Tensor>,
        threads: usize,
    ) -> Result<Tensor> {
        sums::drain_flat(self.0, plans, sums, spare, threads)
    }
}
