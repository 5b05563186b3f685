//! A graph with its parameters, ready to run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::engine::Runners;
use crate::examples::check_samples;
use crate::{Backend, DType, Device, Error, Graph, Group, Pass, Result, Tensor, tensors};

/// A [`Graph`] with one flat vector of parameters.
///
/// The parameters' number type and device are the network's: inputs and directions are converted to them.
pub struct Network {
    graph: Arc<Graph>,
    parameters: Tensor,
    /// Whether a caller has seen that tensor, and so may hold a clone.
    lent: AtomicBool,
    /// The parameters before the last step, if never lent. The next pass writes its sum over them: on a wide
    /// network, mapping fresh memory would take a third of a small step.
    spare: Mutex<Option<Tensor>>,
    runners: Runners,
    threads: usize,
}

/// What [`Network::run`] returns.
#[derive(Clone, Debug)]
pub struct PassOutput<T> {
    /// What the visitor returned for each group, joined in the order of the samples.
    pub values: Vec<T>,
    /// The sum of all that the groups accumulated in parameter space, if any did.
    pub sum: Option<Tensor>,
}

impl Network {
    /// A network on the fastest kernels for its parameters, using all of rayon's threads.
    pub fn new(graph: impl Into<Arc<Graph>>, parameters: &Tensor) -> Result<Self> {
        Self::with_backend(graph, parameters, Backend::Auto)
    }

    /// A network on the given kernels.
    pub fn with_backend(graph: impl Into<Arc<Graph>>, parameters: &Tensor, backend: Backend) -> Result<Self> {
        let graph = graph.into();
        graph.check_flat("the parameter vector", parameters)?;
        if !matches!(parameters.dtype(), DType::F32 | DType::F64) {
            return Err(Error::DType(parameters.dtype()));
        }
        let parameters = parameters.detach().force_contiguous()?;
        let runners = backend.compile(&graph, &parameters)?;
        let threads = rayon::current_num_threads();
        Ok(Self { graph, parameters, lent: false.into(), spare: Mutex::default(), runners, threads })
    }

    /// A copy on `device`, on the fastest kernels there and with the same limit on threads.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let moved = Self::new(self.graph.clone(), &self.parameters.to_device(device)?)?;
        Ok(Self { threads: self.threads, ..moved })
    }

    /// Limits the threads that a pass uses. One thread means the caller's own.
    pub fn set_threads(&mut self, threads: usize) {
        self.threads = threads.max(1);
    }

    /// The most threads that a pass uses.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The architecture.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// The flat parameter vector. Later changes to the network leave this tensor as it is.
    pub fn parameters(&self) -> &Tensor {
        self.lent.store(true, Ordering::Relaxed);
        &self.parameters
    }

    /// Replaces the parameters with a copy of the given ones.
    pub fn set_parameters(&mut self, parameters: &Tensor) -> Result<()> {
        self.replace_parameters(&parameters.detach().force_contiguous()?).map(drop)
    }

    /// Replaces the parameters by what an optimiser makes of them, without a copy. It must keep a clone of neither.
    #[doc(hidden)]
    pub fn step_parameters<E: From<Error>>(
        &mut self,
        step: impl FnOnce(&Tensor) -> Result<Tensor, E>,
    ) -> Result<(), E> {
        let next = step(&self.parameters)?;
        self.spare = self.replace_parameters(&next)?.filter(tensors::is_plain_f32).into();
        Ok(())
    }

    /// Returns the old ones if nobody else can hold them.
    fn replace_parameters(&mut self, parameters: &Tensor) -> Result<Option<Tensor>> {
        self.graph.check_flat("the parameter vector", parameters)?;
        let parameters = tensors::like(parameters, &self.parameters)?;
        let old = std::mem::replace(&mut self.parameters, parameters);
        let lent = std::mem::take(self.lent.get_mut());
        self.runners.announce(&self.parameters, self.threads)?;
        Ok((!lent).then_some(old))
    }

    /// A vector of `values` with the network's number type and device.
    pub(crate) fn vector_of(&self, values: &[f64]) -> Result<Tensor> {
        tensors::from_host(values, &self.parameters)
    }

    /// Runs each group of samples forward, then hands it to `visit`, on several threads at once.
    ///
    /// Every derivative in this workspace is such a visitor. This one finds the gradient of the sum of
    /// all outputs:
    ///
    /// ```
    /// # use lip_autodiff::*;
    /// # let (mut builder, x) = GraphBuilder::new(Shape::new(2, 1, 1))?;
    /// # let y = builder.dense("fc", x, 1)?;
    /// # let network = Network::new(builder.finish(y)?, &Tensor::new(&[1f32, 1., 0.], &Device::Cpu)?)?;
    /// let inputs = Tensor::new(&[[1f32, 2.], [3., 4.]], &Device::Cpu)?;
    /// let output = network.run(Pass::over(&inputs), |group| {
    ///     group.accumulate_pullback(&vec![1.0; group.outputs().len()])?;
    ///     Ok::<_, Error>(group.outputs().to_vec())
    /// })?;
    /// assert_eq!(output.values, [3.0, 7.0]);
    /// assert_eq!(output.sum.unwrap().to_vec1::<f32>()?, [4.0, 6.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn run<T: Send, E: From<Error> + Send>(
        &self,
        pass: Pass<'_>,
        visit: impl Fn(&mut dyn Group) -> Result<Vec<T>, E> + Sync,
    ) -> Result<PassOutput<T>, E> {
        self.graph.check_inputs(pass.inputs)?;
        self.run_on_checked(pass, visit)
    }

    /// [`run`](Self::run), on inputs that have passed [`Graph::check_inputs`].
    pub(crate) fn run_on_checked<T: Send, E: From<Error> + Send>(
        &self,
        pass: Pass<'_>,
        visit: impl Fn(&mut dyn Group) -> Result<Vec<T>, E> + Sync,
    ) -> Result<PassOutput<T>, E> {
        let results = Mutex::new(Vec::new());
        let sum = self.visit_groups(pass, &|index, group| {
            let result = visit(group);
            let go_on = result.is_ok();
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
            go_on
        })?;
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|&(index, _)| index);
        let mut values = Vec::new();
        for (_, result) in results {
            values.extend(result?);
        }
        Ok(PassOutput { values, sum })
    }

    fn visit_groups(&self, pass: Pass<'_>, visit: &crate::engine::Visitor<'_>) -> Result<Option<Tensor>> {
        let count = pass.inputs.dim(0)?;
        let all: Vec<usize> = if pass.samples.is_none() { (0..count).collect() } else { Vec::new() };
        let samples = pass.samples.unwrap_or(&all);
        check_samples(samples, count)?;
        let inputs = tensors::like(pass.inputs, &self.parameters)?;
        let convert = |direction| {
            self.graph.check_flat("the direction", direction)?;
            tensors::like(direction, &self.parameters)
        };
        let direction = pass.direction.map(convert).transpose()?;
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).take();
        let pass = Pass { inputs: &inputs, direction: direction.as_ref(), spare: spare.as_ref(), ..pass };
        self.runners.for_samples(samples.len(), &self.parameters)?.run(pass, samples, self.threads, visit)
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Network").field("parameters", &self.parameters).finish_non_exhaustive()
    }
}
