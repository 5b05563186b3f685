//! A graph planned for one kernel set, and the loop over its groups.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::tape::{Site, Tape};
use super::workspace::{Workspace, defaults};
use super::{Group, Pass, Plan, schedule};
use crate::kernels::Kernels;
use crate::{Graph, Result, Shape, Tensor, tensors};

/// Takes a group and its place in the pass, and says whether to go on.
pub(crate) type Visitor<'a> = dyn Fn(usize, &mut dyn Group) -> bool + Sync + 'a;

/// A [`Program`] on any kernels. Its arguments have been checked and converted.
pub(crate) trait Runner: Send + Sync {
    fn load(&mut self, parameters: &Tensor, threads: usize) -> Result<()>;
    fn free_idle_memory(&self);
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
    /// For the graph as it was built. The layout of weights is the same at every length.
    pub plan: Arc<Plan<K>>,
    /// For shorter sequences, by their length.
    shorter: Mutex<HashMap<usize, Arc<Plan<K>>>>,
    /// By layer.
    pub weights: Vec<K::Weights>,
    pub(super) constants: Vec<K::Weights>,
    /// Memory left by finished passes, for the next ones. Passes that run at once each take their own.
    idle: Mutex<Vec<PassMemory<K>>>,
}

struct PassMemory<K: Kernels> {
    workspaces: Vec<Workspace<K>>,
    direction: Vec<K::Weights>,
    sum: Vec<K::Gradient>,
}

impl<K: Kernels> Program<K> {
    /// `model` has the number type and the device of the kernels.
    pub fn new(kernels: K, graph: &Arc<Graph>, model: &Tensor) -> Result<Self> {
        let plan = Plan::new(&kernels, graph.clone())?;
        let mut constants = defaults(plan.constants.len());
        for ((plan, to), constant) in
            plan.constants.chunks(1).zip(constants.chunks_mut(1)).zip(graph.constants())
        {
            kernels.pack(plan, &tensors::from_host(&constant.values, model)?, to, 1)?;
        }
        let weights = defaults(plan.layers.len());
        Ok(Self {
            kernels,
            plan: plan.into(),
            shorter: Mutex::default(),
            weights,
            constants,
            idle: Mutex::default(),
        })
    }

    fn plan_for(&self, inputs: &Tensor) -> Result<Arc<Plan<K>>> {
        let (graph, length) = (&self.plan.graph, Shape::of_batch(inputs.dims())?.width);
        if length == graph.input_shape().width {
            return Ok(self.plan.clone());
        }
        Ok(match self.shorter.lock().unwrap_or_else(PoisonError::into_inner).entry(length) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new
                .insert(Plan::new(&self.kernels, graph.at_length(length).into_owned().into())?.into())
                .clone(),
        })
    }

    fn take_memory(&self, workers: usize) -> PassMemory<K> {
        let layers = self.plan.layers.len();
        let fresh =
            || PassMemory { workspaces: Vec::new(), direction: defaults(layers), sum: defaults(layers) };
        let mut memory = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_else(fresh);
        memory
            .workspaces
            .resize_with(workers.max(memory.workspaces.len()), || Workspace::new(&self.plan.graph));
        memory
    }
}

impl<K: Kernels> Runner for Program<K> {
    fn load(&mut self, parameters: &Tensor, threads: usize) -> Result<()> {
        self.kernels.pack(&self.plan.layers, parameters, &mut self.weights, threads)
    }

    fn free_idle_memory(&self) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    fn run(
        &self,
        pass: Pass<'_>,
        samples: &[usize],
        threads: usize,
        visit: &Visitor<'_>,
    ) -> Result<Option<Tensor>> {
        let plan = self.plan_for(pass.inputs)?;
        let size = self.kernels.group_size(&plan.graph);
        let groups = samples.len().div_ceil(size);
        let workers = if K::THREADS_ITSELF { 1 } else { threads.min(groups) };
        let mut memory = self.take_memory(workers);
        if let Some(direction) = pass.direction {
            self.kernels.pack(&self.plan.layers, direction, &mut memory.direction, threads)?;
        }
        let direction = pass.direction.map(|_| &memory.direction[..]);
        let total = Mutex::new((&mut memory.sum, false));
        // Only a group that no other waits for may use more threads: while rayon waits for them, it could start
        // that other group on the same stack.
        let finished = schedule::run(&mut memory.workspaces[..workers], groups, |space, turn| {
            let samples = &samples[turn.index() * size..samples.len().min((turn.index() + 1) * size)];
            let site = Site { program: self, plan: &plan };
            self.kernels.lend_threads(if workers == 1 { threads } else { 1 }, &mut space.scratch);
            self.kernels.load(pass.inputs, samples, plan.graph.input_shape(), &mut space.values[0])?;
            site.evaluate(space, pass.masks)?;
            let mut tape = Tape::new(site, space, samples, direction);
            tape.outputs = tape.read_value(tape.last())?;
            if !visit(turn.index(), &mut tape) {
                return Ok(false);
            }
            let Some(scale) = tape.sum_scale else { return Ok(true) };
            if !turn.wait() {
                return Ok(false);
            }
            let (sum, used) = &mut *total.lock().unwrap_or_else(PoisonError::into_inner);
            *used = true;
            let idle = if turn.index() + 1 == groups { threads } else { 1 };
            for (sum, part) in sum.iter_mut().zip(&mut space.sum) {
                self.kernels.drain_into(sum, part, scale, idle)?;
            }
            Ok(true)
        })?;
        // An interrupted pass leaves partial sums in its memory, which is therefore dropped.
        if !finished {
            return Ok(None);
        }
        let (sum, used) = total.into_inner().unwrap_or_else(PoisonError::into_inner);
        let sum =
            used.then(|| self.kernels.drain_flat(&self.plan.layers, sum, pass.spare, threads)).transpose()?;
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(memory);
        Ok(sum)
    }
}
