//! The three walks over a graph: values, tangents and pullbacks. Each is written once, for all kernels.

use super::{Masks, Program};
use crate::kernels::{Gate, Kernels, Sink};
use crate::layer::Context;
use crate::{Error, Graph, Operation, Result, Shape, Tensor};

/// One thread's buffers. They grow to size on first use and serve every later group.
pub(crate) struct Workspace<K: Kernels> {
    pub(super) values: Vec<K::Buffer>,
    tangents: Slots<K::Buffer>,
    cotangents: Slots<K::Buffer>,
    /// The tangents of the cotangents, in a Hessian product.
    seconds: Slots<K::Buffer>,
    pub(super) spare: Vec<K::Buffer>,
    scratch: K::Scratch,
    /// The current group's share of the pass's sum, by layer.
    pub sum: Vec<K::Gradient>,
}

impl<K: Kernels> Workspace<K> {
    pub fn new(graph: &Graph) -> Self {
        let stages = graph.stages().len();
        Self {
            values: defaults(stages),
            tangents: Slots(defaults(stages)),
            cotangents: Slots(defaults(stages)),
            seconds: Slots(defaults(stages)),
            spare: Vec::new(),
            scratch: K::Scratch::default(),
            sum: defaults(graph.layers().len()),
        }
    }
}

pub(super) fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

/// A derivative for each stage. An empty slot is zero.
struct Slots<B>(Vec<Option<B>>);

impl<B: Default> Slots<B> {
    /// Where to add to a stage's derivative. The ReLU's mask is linear and idempotent, so each addend applies it.
    fn sink<'a>(&'a mut self, stage: usize, spare: &mut Vec<B>, gate: Gate<&'a B>) -> Sink<'a, B> {
        let add = self.0[stage].is_some();
        Sink { to: self.0[stage].get_or_insert_with(|| spare.pop().unwrap_or_default()), add, gate }
    }

    fn clear(&mut self, spare: &mut Vec<B>) {
        spare.extend(self.0.iter_mut().filter_map(Option::take));
    }
}

/// The cotangent of the outputs and, for a Hessian product, its tangent.
pub(super) struct Seed<B> {
    pub first: B,
    pub second: Option<B>,
}

/// What a pullback computes. It skips everything else.
pub(super) enum Goal<'a> {
    /// The cotangent of the network's input, or of one layer's.
    Input(Option<usize>),
    /// The parameters' gradient, summed over the samples.
    Sum,
    /// Each sample's squared gradient norm in each parameter.
    Norms(&'a mut [f64]),
}

/// The forward pass of one group.
pub(super) struct Tape<'a, K: Kernels> {
    program: &'a Program<K>,
    pub space: &'a mut Workspace<K>,
    pub graph: &'a Graph,
    pub samples: &'a [usize],
    pub direction: Option<&'a [K::Weights]>,
    pub outputs: Vec<f64>,
    /// The factor that the workspace's sum lacks, once something has been accumulated.
    pub sum_scale: Option<f64>,
}

impl<'a, K: Kernels> Tape<'a, K> {
    pub fn record(
        program: &'a Program<K>,
        space: &'a mut Workspace<K>,
        (inputs, samples): (&Tensor, &'a [usize]),
        direction: Option<&'a [K::Weights]>,
        masks: Masks,
    ) -> Result<Self> {
        program.kernels.load(inputs, samples, program.graph.input_shape(), &mut space.values[0])?;
        let mut tape = Self::forward(program, space, samples, direction, masks)?;
        tape.outputs =
            program.kernels.read(&tape.space.values[tape.last()], tape.output_shape(), samples.len())?;
        Ok(tape)
    }

    /// Runs the input that the workspace holds, and leaves `outputs` unread.
    pub fn forward(
        program: &'a Program<K>,
        space: &'a mut Workspace<K>,
        samples: &'a [usize],
        direction: Option<&'a [K::Weights]>,
        masks: Masks,
    ) -> Result<Self> {
        let graph = &*program.graph;
        let Workspace { values, scratch, .. } = space;
        for (index, stage) in graph.stages().iter().enumerate() {
            let (earlier, later) = values.split_at_mut(index);
            for (position, (term, rule)) in stage.terms.iter().zip(&program.rules[index]).enumerate() {
                let gate =
                    if stage.relu && position + 1 == stage.terms.len() { Gate::Relu } else { Gate::Open };
                let sink = Sink { to: &mut later[0], add: position > 0, gate };
                rule.value(program.context(&program.weights, scratch), &earlier[term.input], masks, sink)?;
            }
        }
        Ok(Self { program, space, graph, samples, direction, outputs: Vec::new(), sum_scale: None })
    }

    /// The outputs' tangent, given the input's and the parameters'. Every stage's tangent is kept.
    pub fn push_forward(
        &mut self,
        input: Option<K::Buffer>,
        direction: Option<&[K::Weights]>,
    ) -> Result<Vec<f64>> {
        let (program, last, shape) = (self.program, self.last(), self.output_shape());
        let Workspace { values, tangents, spare, scratch, .. } = &mut *self.space;
        tangents.clear(spare);
        tangents.0[0] = input;
        for (index, stage) in self.graph.stages().iter().enumerate() {
            let gate = mask(self.graph, values, index);
            for (term, rule) in stage.terms.iter().zip(&program.rules[index]) {
                let x = &values[term.input];
                if let Some(tangent) = tangents.0[term.input].take() {
                    let context = program.context(&program.weights, scratch);
                    rule.tangent(context, x, &tangent, tangents.sink(index, spare, gate))?;
                    tangents.0[term.input] = Some(tangent);
                }
                // A layer is linear in its weights, so their tangent acts as the layer itself does.
                if let (Operation::Affine(_), Some(direction)) = (term.operation, direction) {
                    rule.value(
                        program.context(direction, scratch),
                        x,
                        Masks::Fast,
                        tangents.sink(index, spare, gate),
                    )?;
                }
            }
        }
        match &tangents.0[last] {
            Some(tangent) => program.kernels.read(tangent, shape, self.samples.len()),
            None => Ok(vec![0.0; self.outputs.len()]),
        }
    }

    /// Walks back from the outputs. With a second seed, it carries the last `push_forward`'s tangents along.
    pub fn pull_back(&mut self, seed: Seed<K::Buffer>, mut goal: Goal<'_>) -> Result<Option<K::Buffer>> {
        let (program, graph, last) = (self.program, self.graph, self.last());
        let (kernels, rows) = (&program.kernels, self.samples.len());
        let direction = self.direction.filter(|_| seed.second.is_some());
        let Workspace { values, tangents, cotangents, seconds, spare, scratch, sum } = &mut *self.space;
        for (slots, seed) in [(&mut *cotangents, Some(seed.first)), (&mut *seconds, seed.second)] {
            slots.clear(spare);
            if let Some(seed) = seed {
                let sink = slots.sink(last, spare, mask(graph, values, last));
                kernels.pool(
                    &program.output_identity,
                    None,
                    crate::kernels::Flow::Back,
                    &seed,
                    sink,
                    scratch,
                )?;
                spare.push(seed);
            }
        }
        for (index, stage) in graph.stages().iter().enumerate().skip(1).rev() {
            let Some(first) = cotangents.0[index].take() else { continue };
            let second = seconds.0[index].take();
            for (term, rule) in stage.terms.iter().zip(&program.rules[index]) {
                let (x, gate) = (&values[term.input], mask(graph, values, term.input));
                let mut pull = |weights, cotangent, sink| {
                    rule.pullback(program.context(weights, scratch), x, cotangent, sink)
                };
                let layer = if let Operation::Affine(layer) = term.operation { Some(layer) } else { None };
                if matches!(goal, Goal::Input(Some(wanted)) if Some(wanted) == layer) {
                    let mut pulled = spare.pop().unwrap_or_default();
                    pull(&program.weights, &first, Sink { to: &mut pulled, add: false, gate: Gate::Open })?;
                    spare.push(first);
                    return Ok(Some(pulled));
                }
                if program.has_parameters[term.input] || matches!(goal, Goal::Input(None)) {
                    pull(&program.weights, &first, cotangents.sink(term.input, spare, gate))?;
                    let by_direction =
                        direction.filter(|_| layer.is_some()).map(|direction| (direction, &first));
                    let by_second = second.as_ref().map(|second| (&program.weights[..], second));
                    for (weights, cotangent) in by_second.into_iter().chain(by_direction) {
                        let sink = seconds.sink(term.input, spare, gate);
                        rule.pullback(program.context(weights, scratch), x, cotangent, sink)?;
                    }
                }
                let Some(layer) = layer else { continue };
                let plan = &program.plans[layer];
                match (&mut goal, &second) {
                    (Goal::Input(_), _) => {}
                    (Goal::Sum, None) => {
                        kernels.add_gradient(plan, x, &first, true, &mut sum[layer], scratch)?
                    }
                    (Goal::Sum, Some(second)) => {
                        kernels.add_gradient(plan, x, second, true, &mut sum[layer], scratch)?;
                        if let Some(tangent) = &tangents.0[term.input] {
                            kernels.add_gradient(plan, tangent, &first, false, &mut sum[layer], scratch)?;
                        }
                    }
                    (Goal::Norms(norms), _) => {
                        let found = kernels.gradient_norms(plan, x, &first, rows, scratch)?;
                        let columns = program.parameters_of[layer].clone();
                        for (row, found) in norms.chunks_mut(graph.parameters().len()).zip(found) {
                            row[columns.clone()].copy_from_slice(&found[..columns.len()]);
                        }
                    }
                }
            }
            spare.extend(second.into_iter().chain([first]));
        }
        Ok(if matches!(goal, Goal::Input(None)) { cotangents.0[0].take() } else { None })
    }

    /// The activation that a layer reads, unless the output does not use that layer.
    pub fn layer_input(&self, layer: usize) -> Option<&K::Buffer> {
        let mut terms = self.graph.stages().iter().flat_map(|stage| &stage.terms);
        terms
            .find(|term| term.operation == Operation::Affine(layer))
            .map(|term| &self.space.values[term.input])
    }

    pub fn upload(&mut self, values: &[f64], shape: Shape) -> Result<K::Buffer> {
        Error::check_dimensions("the group's rows", &[self.samples.len() * shape.size()], &[values.len()])?;
        let mut buffer = self.space.spare.pop().unwrap_or_default();
        self.kernels().write(values, shape, &mut buffer)?;
        Ok(buffer)
    }

    pub fn recycle(&mut self, buffer: K::Buffer) {
        self.space.spare.push(buffer);
    }

    pub fn kernels(&self) -> &'a K {
        &self.program.kernels
    }

    pub fn output_shape(&self) -> Shape {
        self.graph.stages()[self.last()].shape
    }

    pub fn last(&self) -> usize {
        self.graph.stages().len() - 1
    }
}

fn mask<'a, B>(graph: &Graph, values: &'a [B], stage: usize) -> Gate<&'a B> {
    if graph.stages()[stage].relu { Gate::Where(&values[stage]) } else { Gate::Open }
}

impl<K: Kernels> Program<K> {
    fn context<'a>(&'a self, weights: &'a [K::Weights], scratch: &'a mut K::Scratch) -> Context<'a, K> {
        Context { kernels: &self.kernels, plans: &self.plans, weights, scratch }
    }
}
