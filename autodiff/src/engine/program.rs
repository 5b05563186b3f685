//! A graph planned for one kernel set, and the loop over its groups.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::tape::{Tape, Workspace, defaults};
use super::{Group, Pass, schedule};
use crate::kernels::Kernels;
use crate::layer::{self, Rule};
use crate::{Geometry, Graph, Operation, Result, Tensor, Window};

/// Takes a group and its place in the pass, and says whether to go on.
pub(crate) type Visitor<'a> = dyn Fn(usize, &mut dyn Group) -> bool + Sync + 'a;

/// A [`Program`] on any kernels. Its arguments have been checked and converted.
pub(crate) trait Runner: Send + Sync {
    fn load(&mut self, parameters: &Tensor, threads: usize) -> Result<()>;
    fn run(
        &self,
        pass: Pass<'_>,
        samples: &[usize],
        threads: usize,
        visit: &Visitor<'_>,
    ) -> Result<Option<Tensor>>;
}

pub(crate) struct Program<K: Kernels> {
    pub kernels: K,
    pub graph: Arc<Graph>,
    /// By stage and term.
    pub(super) rules: Vec<Vec<Box<dyn Rule<K>>>>,
    /// By stage: whether any parameter reaches it. Parameter gradients stop at the others.
    pub(super) has_parameters: Vec<bool>,
    /// By layer, as are the next two.
    pub plans: Vec<K::Affine>,
    pub weights: Vec<K::Weights>,
    pub(super) parameters_of: Vec<Range<usize>>,
    /// Copies a seed through the output's ReLU, if it has one.
    pub(super) output_identity: K::Pool,
    /// Memory left by finished passes, for the next ones. Passes that run at once each take their own.
    idle: Mutex<Vec<PassMemory<K>>>,
}

struct PassMemory<K: Kernels> {
    workspaces: Vec<Workspace<K>>,
    direction: Vec<K::Weights>,
    sum: Vec<K::Gradient>,
}

impl<K: Kernels> Program<K> {
    pub fn boxed(kernels: K, graph: &Arc<Graph>) -> Result<Box<dyn Runner>> {
        Ok(Box::new(Self::new(kernels, graph)?))
    }

    pub fn new(kernels: K, graph: &Arc<Graph>) -> Result<Self> {
        let mut rules = Vec::new();
        let mut has_parameters: Vec<bool> = Vec::new();
        for stage in graph.stages() {
            rules.push(
                stage
                    .terms
                    .iter()
                    .map(|term| layer::rule(&kernels, term.operation))
                    .collect::<Result<_>>()?,
            );
            let mut terms = stage.terms.iter();
            has_parameters
                .push(terms.any(|t| matches!(t.operation, Operation::Affine(_)) || has_parameters[t.input]));
        }
        let parameter_at =
            |offset| graph.parameters().partition_point(|parameter| parameter.range.start < offset);
        let layers = graph.layers().iter();
        let output = graph.stages()[rules.len() - 1].shape;
        Ok(Self {
            rules,
            has_parameters,
            plans: layers.clone().map(|layer| kernels.plan_affine(layer)).collect::<Result<_>>()?,
            weights: defaults(layers.len()),
            parameters_of: layers
                .map(|layer| parameter_at(layer.weight.start)..parameter_at(layer.bias.end))
                .collect(),
            output_identity: kernels.plan_pool(Geometry {
                input: output,
                output,
                window: Window::tiling(1),
            })?,
            idle: Mutex::default(),
            graph: graph.clone(),
            kernels,
        })
    }

    fn take_memory(&self, workers: usize) -> PassMemory<K> {
        let layers = self.plans.len();
        let fresh =
            || PassMemory { workspaces: Vec::new(), direction: defaults(layers), sum: defaults(layers) };
        let mut memory = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_else(fresh);
        memory.workspaces.resize_with(workers.max(memory.workspaces.len()), || Workspace::new(&self.graph));
        memory
    }
}

impl<K: Kernels> Runner for Program<K> {
    fn load(&mut self, parameters: &Tensor, threads: usize) -> Result<()> {
        self.kernels.pack(&self.plans, parameters, &mut self.weights, threads)
    }

    fn run(
        &self,
        pass: Pass<'_>,
        samples: &[usize],
        threads: usize,
        visit: &Visitor<'_>,
    ) -> Result<Option<Tensor>> {
        let size = self.kernels.group_size();
        let groups = samples.len().div_ceil(size);
        let workers = if K::THREADS_ITSELF { 1 } else { threads.min(groups) };
        let mut memory = self.take_memory(workers);
        if let Some(direction) = pass.direction {
            self.kernels.pack(&self.plans, direction, &mut memory.direction, threads)?;
        }
        let direction = pass.direction.map(|_| &memory.direction[..]);
        let total = Mutex::new((&mut memory.sum, false));
        let finished = schedule::run(&mut memory.workspaces[..workers], groups, |space, turn| {
            let samples = &samples[turn.index() * size..samples.len().min((turn.index() + 1) * size)];
            let mut tape = Tape::record(self, space, (pass.inputs, samples), direction, pass.masks)?;
            if !visit(turn.index(), &mut tape) {
                return Ok(false);
            }
            let Some(scale) = tape.sum_scale else { return Ok(true) };
            if !turn.wait() {
                return Ok(false);
            }
            let (sum, used) = &mut *total.lock().unwrap_or_else(PoisonError::into_inner);
            *used = true;
            for (sum, part) in sum.iter_mut().zip(&mut space.sum) {
                self.kernels.drain_into(sum, part, scale)?;
            }
            Ok(true)
        })?;
        // An interrupted pass leaves partial sums in its memory, which is therefore dropped.
        if !finished {
            return Ok(None);
        }
        let (sum, used) = total.into_inner().unwrap_or_else(PoisonError::into_inner);
        let sum = used.then(|| self.kernels.drain_flat(&self.plans, sum, threads)).transpose()?;
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(memory);
        Ok(sum)
    }
}
