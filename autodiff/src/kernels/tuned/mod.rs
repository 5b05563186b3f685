//! The float32 CPU kernels. Samples lie in the SIMD lanes.
//!
//! An activation is `[pixel][channel]` of vectors, each holding one value of every sample in the group.
//! Any channel count thus fills the vectors, and per-sample results fall out of the lanes. Unused lanes
//! get zero inputs and cotangents. A group may be several such [`sheets`]. Samples that would fill no more than a
//! quarter of the lanes go to the kernels for a [`single`] one.

mod affine;
mod attention;
mod buffer;
mod direct;
mod direct_gradient;
mod gram;
mod halved;
mod layout;
mod lookup;
mod maths;
mod packing;
mod panels;
mod pool;
mod product;
mod scale;
mod sheets;
mod shift;
mod simd;
mod single;
mod smooth;
mod sums;
mod weight_gradient;
mod weights;
mod winograd;
mod writer;

use std::sync::Arc;

use self::affine::AffinePlan;
use self::buffer::{Image, Vectors};
use self::halved::Source;
use self::pool::PoolPlan;
use self::simd::Isa;
use self::single::Single;
use self::sums::Sum;
use self::weight_gradient::Operands;
use self::weights::Weights;
use self::writer::Writer;
use super::{Convolution, Flow, Gate, Heads, Kernels, Scaling, Shift, Side, Sink, Step, Tokens};
use crate::engine::{Program, Runners};
use crate::tensors::with_f32;
use crate::{Affine, Geometry, Graph, Ids, InstructionSet, Masks, Operation, Result, Shape, Smooth, Tensor};

/// The most values for one sample with which samples go in the lanes: 512 MB for a thread.
const MOST_ACTIVATIONS: usize = 1 << 23;

fn is_large(graph: &Graph) -> bool {
    graph.at_usual_length().activation_count() > MOST_ACTIVATIONS
}

/// Whether these kernels run a graph well and in bounded memory. A large Transformer wants the tokens of a whole
/// batch in one matrix product.
pub(crate) fn fits(graph: &Graph) -> bool {
    let attends = graph.terms().any(|term| matches!(term.operation, Operation::Scores { .. }));
    !is_large(graph) || single::suits(graph) && !attends
}

/// Plans a graph for one instruction set.
type Compiler = Box<dyn FnOnce(&Arc<Graph>, &Tensor) -> Result<Runners>>;

/// `None` if this processor lacks the instructions.
pub(crate) fn find(set: InstructionSet) -> Option<Compiler> {
    fn compiler<S: Isa>(simd: S) -> Compiler {
        Box::new(move |graph, model| {
            let (sheets, halved) = (sheets::count(graph, S::LANES), halved::layers(graph));
            let many = || Program::new(Tuned { simd, sheets, halved }, graph, model);
            let one = || Program::new(Single(simd), graph, model);
            Ok(match single::suits(graph) {
                false => Runners::new(many()?),
                true if is_large(graph) => Runners::new(one()?),
                true => Runners::new(many()?).with_few(S::LANES / 4, one()?),
            })
        })
    }
    match set {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => pulp::x86::V4::try_new().map(compiler),
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => pulp::x86::V3::try_new().map(compiler),
        #[cfg(target_arch = "aarch64")]
        InstructionSet::Neon => pulp::aarch64::Neon::try_new().map(compiler),
        InstructionSet::Portable => Some(compiler(pulp::Scalar128b)),
        _ => None,
    }
}

struct Tuned<S> {
    simd: S,
    /// Of a full group.
    sheets: usize,
    /// The layers whose output may be [`halved`].
    halved: Vec<Affine>,
}

struct Scratch<S: Isa> {
    inputs: Vectors<S>,
    outputs: Vectors<S>,
    input_strips: Vectors<S>,
    output_strips: Vectors<S>,
    transposed: Vectors<S>,
    sums: Vectors<S>,
    zeros: Vectors<S>,
    /// An image before it is halved, or a stretch of a halved one.
    whole: Image<S>,
}

impl<S: Isa> Default for Scratch<S> {
    fn default() -> Self {
        let [inputs, outputs, input_strips, output_strips, transposed, sums, zeros] = Default::default();
        let whole = Image::default();
        Self { inputs, outputs, input_strips, output_strips, transposed, sums, zeros, whole }
    }
}

impl<S: Isa> Kernels for Tuned<S> {
    type Buffer = Image<S>;
    type Scratch = Scratch<S>;
    type Affine = AffinePlan;
    type Pool = PoolPlan;
    type Weights = Weights<S>;
    type Gradient = Sum<S>;

    const THREADS_ITSELF: bool = false;

    fn group_size(&self, _: &Graph) -> usize {
        self.sheets * S::LANES
    }

    fn plan_affine(&self, layer: &Affine) -> Result<AffinePlan> {
        Ok(AffinePlan::new(layer, S::LANES, self.sheets, self.halved.contains(layer)))
    }

    fn plan_pool(&self, geometry: Geometry) -> Result<PoolPlan> {
        Ok(PoolPlan::new(geometry, self.sheets))
    }

    fn pack(&self, plans: &[AffinePlan], flat: &Tensor, to: &mut [Weights<S>], threads: usize) -> Result<()> {
        weights::pack(self.simd, plans, flat, to, threads)
    }

    fn load(&self, inputs: &Tensor, samples: &[usize], shape: Shape, to: &mut Image<S>) -> Result<()> {
        with_f32(inputs, |inputs| layout::gather(self.simd, inputs, samples, shape, to))
    }

    fn write(&self, values: &[f64], shape: Shape, to: &mut Image<S>) -> Result<()> {
        layout::write::<S>(values, shape, to);
        Ok(())
    }

    fn read(&self, from: &Image<S>, shape: Shape, rows: usize) -> Result<Vec<f64>> {
        Ok(layout::read::<S>(&from.values, shape, rows))
    }

    fn convolve(
        &self,
        plan: &AffinePlan,
        weights: &Weights<S>,
        kind: Convolution,
        from: &Image<S>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let (plan, written, halving) = match kind {
            Convolution::Transposed => (&plan.backward, plan.input, None),
            _ => (&plan.forward, plan.output, plan.halving.as_ref()),
        };
        let with_bias = matches!(kind, Convolution::Affine(_));
        let may_round = kind != Convolution::Affine(Masks::Exact);
        if let Some(average) = halving.filter(|_| !may_round) {
            let whole = Sink { to: &mut scratch.whole, add: false, gate: Gate::Relu };
            let writer = Writer::stacked(self.simd, whole, written.size(), from.sheets);
            plan.direct.convolve(&weights.panels, with_bias, from, writer);
            halved::halve(self.simd, average, &scratch.whole, sink.to, &mut scratch.sums);
            return Ok(());
        }
        let writer = Writer::halving(self.simd, sink, written.size(), from.sheets, halving.is_some());
        match (&plan.winograd, &plan.whole) {
            (Some(tiling), _) if may_round => tiling.convolve(weights, with_bias, from, writer, scratch),
            (_, Some(whole)) if may_round => whole.convolve(weights, with_bias, from, writer, scratch),
            _ => plan.direct.convolve(&weights.panels, with_bias, from, writer),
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
        plan.apply(self.simd, maxima_of, flow, from, sink, &mut scratch.sums);
        Ok(())
    }

    fn add_gradient(
        &self,
        plan: &AffinePlan,
        x: &Image<S>,
        c: &Image<S>,
        with_bias: bool,
        sum: &mut Sum<S>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let sum = sum.panels(&plan.packing);
        Operands { simd: self.simd, x: &x.values, c: Source::of(c), sheets: x.sheets }
            .add(plan, with_bias, sum, None, scratch);
        Ok(())
    }

    fn pullback_with_gradient(
        &self,
        (plan, weights): (&AffinePlan, &Weights<S>),
        [x, c]: [&Image<S>; 2],
        with_bias: bool,
        sum: &mut Sum<S>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let pullback = if plan.gradient.suits_a_pullback() {
            Some((weights, Writer::stacked(self.simd, sink, plan.input.size(), c.sheets)))
        } else {
            self.convolve(plan, weights, Convolution::Transposed, c, sink, scratch)?;
            None
        };
        Operands { simd: self.simd, x: &x.values, c: Source::of(c), sheets: x.sheets }.add(
            plan,
            with_bias,
            sum.panels(&plan.packing),
            pullback,
            scratch,
        );
        Ok(())
    }

    fn gradient_norms(
        &self,
        plan: &AffinePlan,
        x: &Image<S>,
        c: &Image<S>,
        rows: usize,
        scratch: &mut Scratch<S>,
    ) -> Result<Vec<[f64; 2]>> {
        let mut norms = Vec::new();
        for (sheet, x) in x.values.chunks(plan.input.size()).take(x.sheets).enumerate() {
            let c = Source::of(c).sheet(sheet, plan.output.size());
            norms.extend(&Operands { simd: self.simd, x, c, sheets: 1 }.norms(plan, scratch)[..S::LANES]);
        }
        norms.truncate(rows);
        Ok(norms)
    }

    fn scale(
        &self,
        scaling: Scaling<'_, Self>,
        weights: &Weights<S>,
        x: &Image<S>,
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        scale::apply(self.simd, &scaling, weights, &x.values, sink, scratch);
        Ok(())
    }

    fn add_scale_gradient(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Image<S>; 2],
        sum: &mut Sum<S>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        scale::add_gradient(self.simd, &scaling, x_and_c, sum.panels(&scaling.plan.packing), scratch);
        Ok(())
    }

    fn scale_gradient_norms(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Image<S>; 2],
        rows: usize,
        scratch: &mut Scratch<S>,
    ) -> Result<Vec<[f64; 2]>> {
        Ok(scale::gradient_norms(self.simd, &scaling, x_and_c, scratch)[..rows].to_vec())
    }

    fn look_up(
        &self,
        plan: &AffinePlan,
        table: &Weights<S>,
        ids: Ids,
        tokens: Tokens<'_, Image<S>>,
        sink: Sink<'_, Image<S>>,
    ) -> Result<()> {
        lookup::look_up(self.simd, plan, &table.panels, ids, &tokens, sink);
        Ok(())
    }

    fn add_look_up_gradient(
        &self,
        plan: &AffinePlan,
        ids: Ids,
        tokens: Tokens<'_, Image<S>>,
        c: &Image<S>,
        sum: &mut Sum<S>,
    ) -> Result<()> {
        lookup::add_gradient(plan, ids, &tokens, &c.values, sum.panels(&plan.packing));
        Ok(())
    }

    fn shift(&self, shift: Shift, from: &Image<S>, sink: Sink<'_, Image<S>>) -> Result<()> {
        shift::apply(self.simd, shift, from, sink);
        Ok(())
    }

    fn attend(
        &self,
        heads: Heads,
        unknown: Side,
        [first, second]: [&Image<S>; 2],
        sink: Sink<'_, Image<S>>,
        scratch: &mut Scratch<S>,
    ) -> Result<()> {
        let writer = Writer::new(self.simd, sink, heads.shape(unknown).size());
        attention::attend(heads, unknown, [&first.values, &second.values], writer, scratch);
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
        smooth::Operands { simd: self.simd, x: &x.values[..shape.size()], shape, step, tokens }
            .apply(function, sink, scratch);
        Ok(())
    }

    fn gram(&self, buffers: &[Image<S>], shape: Shape, rows: usize) -> Result<Vec<f64>> {
        Ok(gram::gram(self.simd, buffers, shape.size(), rows))
    }

    fn drain_into(&self, sum: &mut Sum<S>, part: &mut Sum<S>, scale: f64, threads: usize) -> Result<()> {
        sum.take(self.simd, part, scale as f32, threads);
        Ok(())
    }

    fn drain_flat(
        &self,
        plans: &[AffinePlan],
        sums: &mut [Sum<S>],
        spare: Option<&Tensor>,
        threads: usize,
    ) -> Result<Tensor> {
        sums::drain_flat(self.simd, plans, sums, spare, threads)
    }
}
