//! The three walks over a graph: values, tangents and pullbacks. Each is written once, for all kernels.

use super::table_norms::TableUses;
use super::workspace::Workspace;
use super::{Masks, Plan, Program};
use crate::kernels::{Flow, Gate, Kernels, Sink};
use crate::layer::{Context, Edge};
use crate::{Error, Graph, Ids, Operation, Result, Shape, Wiring};

/// The cotangent of the outputs and, for a Hessian product, its tangent.
pub(super) struct Seed<B> {
    pub first: B,
    pub second: Option<B>,
}

/// What a pullback computes. It skips everything else.
pub(super) enum Goal<'a> {
    /// The cotangent of one stage.
    Stage(usize),
    /// The cotangent of one layer's input, through that layer alone.
    LayerInput(usize),
    /// The parameters' gradient, summed over the samples.
    Sum,
    /// Each sample's squared gradient norm in each parameter, and by layer and sample what tables add to it.
    Norms(&'a mut [f64], &'a mut [Vec<TableUses>]),
}

/// What the rules read.
pub(super) struct Site<'a, K: Kernels> {
    pub program: &'a Program<K>,
    pub plan: &'a Plan<K>,
}

impl<K: Kernels> Site<'_, K> {
    fn context<'a>(
        &'a self,
        edge: &Edge<K>,
        values: &'a [K::Buffer],
        scratch: &'a mut K::Scratch,
    ) -> Context<'a, K> {
        let (Program { kernels, weights, constants, .. }, plan) = (self.program, self.plan);
        Context {
            kernels,
            plan,
            weights,
            constants,
            values,
            partner: &values[edge.partner.unwrap_or(0)],
            scratch,
        }
    }

    /// Computes every stage's value from the first.
    pub fn evaluate(&self, space: &mut Workspace<K>, masks: Masks) -> Result<()> {
        for (index, stage) in self.plan.graph.stages().iter().enumerate() {
            let (earlier, later) = space.values.split_at_mut(index);
            for (position, edge) in self.plan.edges[index].iter().filter(|edge| !edge.is_mirror).enumerate() {
                let gate =
                    if stage.relu && position + 1 == stage.terms.len() { Gate::Relu } else { Gate::Open };
                let sink = Sink { to: &mut later[0], add: position > 0, gate };
                edge.rule.value(
                    self.context(edge, earlier, &mut space.scratch),
                    &earlier[edge.input],
                    masks,
                    sink,
                )?;
            }
        }
        Ok(())
    }
}

/// The forward pass of one group.
pub(super) struct Tape<'a, K: Kernels> {
    site: Site<'a, K>,
    space: &'a mut Workspace<K>,
    pub graph: &'a Graph,
    pub samples: &'a [usize],
    pub direction: Option<&'a [K::Weights]>,
    pub outputs: Vec<f64>,
    /// The factor that the workspace's sum lacks, once something has been accumulated.
    pub sum_scale: Option<f64>,
}

impl<'a, K: Kernels> Tape<'a, K> {
    /// The tape of a workspace whose values are all there. Its `outputs` are still to be read.
    pub fn new(
        site: Site<'a, K>,
        space: &'a mut Workspace<K>,
        samples: &'a [usize],
        direction: Option<&'a [K::Weights]>,
    ) -> Self {
        Self {
            graph: &site.plan.graph,
            site,
            space,
            samples,
            direction,
            outputs: Vec::new(),
            sum_scale: None,
        }
    }

    pub fn read_value(&self, stage: usize) -> Result<Vec<f64>> {
        self.kernels().read(self.value(stage), self.graph.stages()[stage].shape, self.samples.len())
    }

    /// The outputs' tangent, given the input's and the parameters'. With `keep`, every stage's tangent stays.
    pub fn push_forward(
        &mut self,
        input: Option<K::Buffer>,
        direction: Option<&[K::Weights]>,
        keep: bool,
    ) -> Result<Vec<f64>> {
        let (site, last, shape) = (&self.site, self.last(), self.output_shape());
        self.space.clear_tangents(keep);
        let Workspace { values, tangents, spare, kept, scratch, .. } = &mut *self.space;
        tangents.0[0] = input;
        for (index, edges) in site.plan.edges.iter().enumerate() {
            let (gate, buffers) =
                (mask(self.graph, values, index), if keep { &mut kept[index] } else { &mut *spare });
            for edge in edges {
                if let Some(tangent) = tangents.0[edge.input].take_if(|_| edge.is_differentiable()) {
                    edge.rule.tangent(
                        site.context(edge, values, scratch),
                        &tangent,
                        tangents.sink(index, buffers, gate),
                    )?;
                    tangents.0[edge.input] = Some(tangent);
                }
                // A layer is linear in its weights, so their tangent acts as the layer itself does.
                if let (Some(_), Some(weights)) = (edge.operation.layer(), direction) {
                    let context = Context { weights, ..site.context(edge, values, scratch) };
                    edge.rule.value(
                        context,
                        &values[edge.input],
                        Masks::Fast,
                        tangents.sink(index, buffers, gate),
                    )?;
                }
            }
            let done = edges.iter().filter(|edge| !keep && site.plan.last_reader[edge.input] == index);
            spare.extend(done.filter_map(|edge| tangents.0[edge.input].take()));
        }
        match &tangents.0[last] {
            Some(tangent) => site.program.kernels.read(tangent, shape, self.samples.len()),
            None => Ok(vec![0.0; self.outputs.len()]),
        }
    }

    /// Walks back from the outputs. With a second seed, it carries the kept tangents along.
    pub fn pull_back(&mut self, seed: Seed<K::Buffer>, mut goal: Goal<'_>) -> Result<Option<K::Buffer>> {
        let (site, graph, last, rows) = (&self.site, self.graph, self.last(), self.samples.len());
        let Workspace { values, tangents, cotangents, seconds, spare, scratch, sum, .. } = &mut *self.space;
        for (slots, seed) in [(&mut *cotangents, Some(seed.first)), (&mut *seconds, seed.second)] {
            slots.clear(spare);
            if let Some(seed) = seed {
                let sink = slots.sink(last, spare, mask(graph, values, last));
                site.program.kernels.pool(
                    &site.plan.output_identity,
                    None,
                    Flow::Back,
                    &seed,
                    sink,
                    scratch,
                )?;
                spare.push(seed);
            }
        }
        let wants_stage = matches!(goal, Goal::Stage(_));
        for (index, edges) in site.plan.edges.iter().enumerate().rev() {
            let Some(first) = cotangents.0[index].take() else { continue };
            if matches!(goal, Goal::Stage(wanted) if wanted == index) {
                return Ok(Some(first));
            }
            let second = seconds.0[index].take();
            let is_wanted = |stage: usize| site.plan.has_parameters[stage] || wants_stage;
            let shortcut = site.plan.shortcut[index].filter(|&position| {
                let input = edges[position].input;
                is_wanted(input) && cotangents.0[input].is_none() && seconds.0[input].is_none()
            });
            for (_, edge) in edges.iter().enumerate().filter(|&(position, _)| Some(position) != shortcut) {
                let (Edge { input, rule, .. }, layer) = (edge, edge.operation.layer());
                let (x, gate) = (&values[*input], mask(graph, values, *input));
                let tangent = tangents.0[*input].as_ref().filter(|_| edge.is_differentiable());
                if edge.is_differentiable()
                    && matches!(goal, Goal::LayerInput(wanted) if Some(wanted) == layer)
                {
                    let mut pulled = spare.pop().unwrap_or_default();
                    let sink = Sink { to: &mut pulled, add: false, gate: Gate::Open };
                    rule.pullback(site.context(edge, values, scratch), &first, sink)?;
                    spare.push(first);
                    return Ok(Some(pulled));
                }
                let pulls = edge.is_differentiable() && is_wanted(*input);
                // Each cotangent goes back, and meets the input or its tangent in the weights' gradient.
                let first_meets =
                    if second.is_some() { tangent.map(|t| (t, false)) } else { Some((x, true)) };
                let orders = [
                    (second.as_ref(), Some((x, true)), &mut *seconds),
                    (Some(&first), first_meets, &mut *cotangents),
                ];
                for (c, meets, slots) in orders {
                    let (Some(c), on) = (c, site.context(edge, values, scratch)) else { continue };
                    let gradient = meets.zip(layer).filter(|_| matches!(goal, Goal::Sum));
                    match (pulls.then(|| slots.sink(*input, spare, gate)), gradient) {
                        (Some(to), Some(((x, is_value), layer))) => {
                            rule.pullback_with_gradient(on, [x, c], is_value, &mut sum[layer], to)?
                        }
                        (None, Some(((x, is_value), layer))) => {
                            rule.add_gradient(on, [x, c], is_value, &mut sum[layer])?
                        }
                        (Some(to), None) => rule.pullback(on, c, to)?,
                        (None, None) => {}
                    }
                }
                // The rest of the product rule: the weights, the partner and the input move too.
                if pulls && second.is_some() {
                    if let (Some(_), Some(weights)) = (layer, self.direction) {
                        let context = Context { weights, ..site.context(edge, values, scratch) };
                        rule.pullback(context, &first, seconds.sink(*input, spare, gate))?;
                    }
                    if let Some(partner) = edge.partner.and_then(|partner| tangents.0[partner].as_ref()) {
                        let context = Context { partner, ..site.context(edge, values, scratch) };
                        rule.pullback(context, &first, seconds.sink(*input, spare, gate))?;
                    }
                    if let Some(tangent) = tangent.filter(|_| edge.is_curved()) {
                        let sink = seconds.sink(*input, spare, gate);
                        rule.curvature(site.context(edge, values, scratch), [tangent, &first], sink)?;
                    }
                }
                if let (Some(layer), Goal::Norms(norms, tables)) = (layer, &mut goal) {
                    let found =
                        rule.gradient_norms(site.context(edge, values, scratch), [x, &first], rows)?;
                    let columns = site.plan.parameters_of[layer].clone();
                    for (row, found) in norms.chunks_mut(graph.parameters().len()).zip(found) {
                        row[columns.clone()].iter_mut().zip(found).for_each(|(norm, found)| *norm += found);
                    }
                    if graph.layers()[layer].wiring == Wiring::Table {
                        tables[layer].resize(rows, TableUses::default());
                        site.record_table_use(edge, layer, [x, &first], &mut tables[layer])?;
                    }
                }
            }
            match shortcut.map(|position| edges[position].input) {
                Some(input) => (cotangents.0[input], seconds.0[input]) = (Some(first), second),
                None => spare.extend(second.into_iter().chain([first])),
            }
        }
        Ok(None)
    }

    /// The stage that a layer reads, unless the output does not use that layer.
    pub fn layer_input(&self, layer: usize) -> Option<usize> {
        let mut edges = self.site.plan.edges.iter().flatten();
        edges
            .find(|edge| edge.is_differentiable() && edge.operation.layer() == Some(layer))
            .map(|edge| edge.input)
    }

    /// Table·c: the cotangent of a lookup's one-hot tokens, from that of its rows.
    pub fn pull_through_table(&mut self, layer: usize, c: &K::Buffer) -> Result<K::Buffer> {
        let (Site { program, plan }, mut pulled) = (&self.site, self.space.spare.pop().unwrap_or_default());
        let (kind, sink) =
            (crate::kernels::Convolution::Linear, Sink { to: &mut pulled, add: false, gate: Gate::Open });
        program.kernels.convolve(
            &plan.layers[layer],
            &program.weights[layer],
            kind,
            c,
            sink,
            &mut self.space.scratch,
        )?;
        Ok(pulled)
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

    pub fn value(&self, stage: usize) -> &K::Buffer {
        &self.space.values[stage]
    }

    pub fn kernels(&self) -> &'a K {
        &self.site.program.kernels
    }

    pub fn output_shape(&self) -> Shape {
        self.graph.stages()[self.last()].shape
    }

    pub fn last(&self) -> usize {
        self.graph.stages().len() - 1
    }
}

impl<K: Kernels> Site<'_, K> {
    fn record_table_use(
        &self,
        edge: &Edge<K>,
        layer: usize,
        [x, c]: [&K::Buffer; 2],
        uses: &mut [TableUses],
    ) -> Result<()> {
        let (graph, rows) = (&self.plan.graph, uses.len());
        let (geometry, read) =
            (graph.layers()[layer].geometry, |buffer, shape| self.program.kernels.read(buffer, shape, rows));
        let Operation::Lookup { ids, .. } = edge.operation else {
            let (x, c) = (read(x, geometry.input)?, read(c, geometry.output)?);
            let samples = x.chunks(geometry.input.size()).zip(c.chunks(geometry.output.size()));
            uses.iter_mut().zip(samples).for_each(|(uses, (x, c))| uses.add_output(x, c));
            return Ok(());
        };
        let (input, length) = (graph.input_shape(), geometry.input.pixels());
        let tokens = if ids == Ids::Positions { Vec::new() } else { read(x, input)? };
        for (sample, c) in read(c, geometry.input)?.chunks(geometry.input.size()).enumerate() {
            let id = |position| match ids {
                Ids::Positions => position,
                Ids::Channel(channel) => tokens[sample * input.size() + channel * length + position] as usize,
            };
            uses[sample].add_lookup(geometry, (0..length).map(id), c);
        }
        Ok(())
    }
}

fn mask<'a, B>(graph: &Graph, values: &'a [B], stage: usize) -> Gate<&'a B> {
    if graph.stages()[stage].relu { Gate::Where(&values[stage]) } else { Gate::Open }
}
