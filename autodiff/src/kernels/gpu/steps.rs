//! Training steps that never leave the device. Each batch size becomes one graph.

use std::collections::HashMap;
use std::sync::Arc;

use super::driver::{Address, Recording};
use super::layout::{QUAD, quads, shape_words};
use super::queue::Memory;
use super::{Buffer, GpuKernels, Gradient, Rounding};
use crate::engine::{Program, Workspace};
use crate::examples::check_samples;
use crate::gpu::{Adam, Batches, Score};
use crate::kernels::Kernels;
use crate::{Crop, DType, Device, Error, Examples, Graph, Loss, Result, Target, Tensor, tensors};

/// The size of the kernels' `Schedule`.
const SCHEDULE_WORDS: usize = 13;
/// The size of the kernels' `Position`.
const POSITION_WORDS: usize = 5;
/// Each layer starts at a multiple of this many floats, as an allocation of its own would.
const ALIGNMENT: usize = 64;

pub(crate) struct Steps {
    /// By batch size. They come first, to be dropped before what they refer to.
    recordings: HashMap<usize, Box<dyn Recording>>,
    step: Step,
    device: Device,
    /// False launches every step kernel by kernel, for the self-test to compare.
    pub replays: bool,
}

/// All that a step touches, at fixed addresses.
struct Step {
    program: Program<GpuKernels>,
    space: Workspace<GpuKernels>,
    loss: Loss,
    schedule: Memory,
    /// Packed, one layer after another, so that one launch updates them all.
    weights: Memory,
    velocity: Memory,
    gradient: Memory,
    /// Views of `velocity`. The program and the workspace have those of the other two.
    layer_velocities: Vec<Option<Memory>>,
    adam: Option<AdamState>,
}

struct AdamState {
    /// β₂, ε and the steps so far, as the schedule takes them.
    numbers: [f64; 3],
    squares: Memory,
    layer_squares: Vec<Option<Memory>>,
}

impl Steps {
    pub fn new(
        graph: &Arc<Graph>,
        [parameters, velocity]: [&Tensor; 2],
        adam: Option<Adam<'_>>,
        loss: Loss,
        rounding: Rounding,
    ) -> Result<Self> {
        graph.check_flat("the velocity", velocity)?;
        let kernels = GpuKernels { rounding, ..GpuKernels::new(graph, parameters, Some(1))? };
        let mut program = Program::new(kernels, graph, parameters)?;
        let Program { kernels, plan, weights: layer_weights, .. } = &mut program;
        let plans = &plan.layers;
        let sizes: Vec<_> =
            plans.iter().map(|layer| layer.packed_count().next_multiple_of(ALIGNMENT)).collect();
        let with_views = || -> Result<(Memory, Vec<Option<Memory>>)> {
            let (whole, mut end) = (kernels.queue.zeros(sizes.iter().sum(), DType::F32)?, 0);
            let views = sizes.iter().map(|&size| {
                end += size;
                whole.part(end - size, size).map(Some)
            });
            let views = views.collect::<Result<_>>()?;
            Ok((whole, views))
        };
        let (weights, views) = with_views()?;
        *layer_weights = views;
        kernels.pack(plans, parameters, layer_weights, 1)?;
        let (packed_velocity, mut layer_velocities) = with_views()?;
        kernels.pack(plans, &tensors::like(velocity, parameters)?, &mut layer_velocities, 1)?;
        let adam = adam.map(|Adam { beta2, epsilon, steps, squares: flat }| {
            graph.check_flat("Adam's squares", flat)?;
            let (squares, mut layer_squares) = with_views()?;
            kernels.pack(plans, &tensors::like(flat, parameters)?, &mut layer_squares, 1)?;
            Ok::<_, Error>(AdamState { numbers: [beta2, epsilon, steps as f64], squares, layer_squares })
        });
        let (adam, (gradient, views)) = (adam.transpose()?, with_views()?);
        let mut space = Workspace::new(graph);
        space.sum = views.into_iter().map(|memory| Gradient { memory, written: false }).collect();
        let schedule = kernels.queue.zeros(SCHEDULE_WORDS, DType::I64)?;
        let step = Step {
            program,
            space,
            loss,
            schedule,
            weights,
            velocity: packed_velocity,
            gradient,
            layer_velocities,
            adam,
        };
        Ok(Self { recordings: HashMap::new(), step, device: parameters.device().clone(), replays: true })
    }

    /// Takes a step on each batch, and only then waits for the device.
    pub fn run(&mut self, examples: &Examples, batches: Batches<'_>) -> Result<Score> {
        let Batches { order, size, rate, momentum, weight_decay, crops } = batches;
        let (queue, graph) = (&self.step.program.kernels.queue, &self.step.program.plan.graph);
        // The kernels trust token numbers, which nothing checks on this path.
        if graph.takes_tokens() {
            return Err(Error::gpu("a recorded step", "its inputs cannot be tokens"));
        }
        if examples.shape() != graph.input_shape() {
            return Err(Error::InputShape {
                expected: graph.input_shape(),
                found: examples.inputs().dims().into(),
            });
        }
        examples.check_loss(self.step.loss, graph.output_count())?;
        check_samples(order, examples.count())?;
        let inputs =
            queue.borrow(&tensors::convert(examples.inputs(), DType::F32, &self.device)?, DType::F32)?;
        let (positions, targets) = describe(examples, order, crops)?;
        let (positions, pairs) = (queue.upload(positions)?, 2 * order.len());
        let targets = examples.is_regression().then(|| queue.upload(targets)).transpose()?;
        let scores = queue.zeros(pairs, DType::F64)?;
        let [beta2, epsilon, steps] =
            self.step.adam.as_ref().map_or([0.0; 3], |adam| adam.numbers).map(f64::to_bits);
        let schedule: [u64; SCHEDULE_WORDS] = [
            inputs.first(examples.count() * graph.input_shape().size())?,
            positions.first(POSITION_WORDS * order.len())?,
            targets.as_ref().map_or(Ok(0), |targets| targets.first(order.len() * graph.output_count()))?,
            scores.first(pairs)?,
            rate.to_bits(),
            momentum.to_bits(),
            weight_decay.to_bits(),
            0,
            beta2,
            epsilon,
            steps,
            0,
            0,
        ];
        // SAFETY: a `Begin`, which writes one `Schedule`.
        unsafe { queue.launch("begin", 1, &[&[self.step.schedule.first(SCHEDULE_WORDS)?], &schedule])? };
        for batch in order.chunks(size.max(1)) {
            // SAFETY: the schedule's arrays live to the end of this function, its samples and labels were
            // checked, and the batches add up to its length.
            let taken = unsafe { self.take(batch) };
            // A step that fails half-way drops buffers which the recordings use.
            taken.inspect_err(|_| self.recordings.clear())?;
            self.step.adam.iter_mut().for_each(|adam| adam.numbers[2] += 1.0);
        }
        let scores = self.step.program.kernels.queue.download::<f64>(scores)?;
        let mean = |column| scores.iter().skip(column).step_by(2).sum::<f64>() / order.len() as f64;
        Ok(Score { loss: mean(0), error: (!examples.is_regression()).then(|| mean(1)) })
    }

    pub fn parameters(&self) -> Result<Tensor> {
        self.unpack(&self.step.program.weights)
    }

    pub fn velocity(&self) -> Result<Tensor> {
        self.unpack(&self.step.layer_velocities)
    }

    pub fn squares(&self) -> Result<Option<Tensor>> {
        self.step.adam.as_ref().map(|adam| self.unpack(&adam.layer_squares)).transpose()
    }

    fn unpack(&self, layers: &[Option<Memory>]) -> Result<Tensor> {
        let Program { kernels, plan, .. } = &self.step.program;
        kernels.unpack(&plan.layers, layers.iter().map(Option::as_ref))
    }

    /// The first step of each size runs plainly, which sizes the buffers and lets cuDNN plan, and is then recorded.
    ///
    /// # Safety
    /// The schedule must be valid for the batch's positions.
    unsafe fn take(&mut self, batch: &[usize]) -> Result<()> {
        let rows = batch.len();
        if let Some(recording) = self.recordings.get_mut(&rows) {
            // SAFETY: the caller's promise. `step` owns all else that was recorded, and its queue keeps what it outgrows.
            return unsafe { recording.replay() };
        }
        let Step { program, space, loss, schedule, weights, velocity, gradient, adam, .. } = &mut self.step;
        let (schedule, count) = (schedule.first(SCHEDULE_WORDS)?, weights.count());
        let squares = adam.as_ref().map_or(Ok(0), |adam| adam.squares.first(count))?;
        let update = [
            schedule,
            gradient.first(count)?,
            velocity.first(count)?,
            squares,
            weights.first(count)?,
            rows as u64,
        ];
        let program = &*program;
        let mut step = || {
            // SAFETY: the caller's promise. Then a `CountStep`, and an `Update` on arrays of one size.
            unsafe {
                find_gradient(program, space, schedule, *loss, batch)?;
                program.kernels.queue.launch("count_step", (squares != 0).into(), &[&[schedule]])?;
                program.kernels.queue.launch("update", count / QUAD, &[&update])
            }
        };
        if !self.replays {
            return step();
        }
        self.recordings.insert(rows, program.kernels.queue.record(step)?);
        Ok(())
    }
}

/// The kernels' `Position` for each entry of `order`, and a regression's targets in that order.
fn describe(examples: &Examples, order: &[usize], crops: Option<&[Crop]>) -> Result<(Vec<i64>, Vec<f64>)> {
    Error::check_dimensions(
        "the list of crops",
        &[order.len()],
        &[crops.map_or(order.len(), <[Crop]>::len)],
    )?;
    let (mut positions, mut targets) = (Vec::new(), Vec::new());
    for (at, &sample) in order.iter().enumerate() {
        let label = match examples.target(sample) {
            Target::Class(label) => label,
            Target::Values(values) => {
                targets.extend(values);
                0
            }
        };
        let Crop { down, right, flip } = crops.map_or_else(Crop::default, |crops| crops[at]);
        let words: [i64; POSITION_WORDS] =
            [sample as i64, label.into(), down.into(), right.into(), flip.into()];
        positions.extend(words);
    }
    Ok((positions, targets))
}

/// Writes the next batch's scores, and its gradient over the workspace's sum.
///
/// # Safety
/// The schedule must be valid for the batch's positions.
unsafe fn find_gradient(
    program: &Program<GpuKernels>,
    space: &mut Workspace<GpuKernels>,
    schedule: Address,
    loss: Loss,
    batch: &[usize],
) -> Result<()> {
    let rows = batch.len();
    let (kernels, input, output) =
        (&program.kernels, program.plan.graph.input_shape(), program.output_shape());
    let load = |to: &mut Buffer| {
        let addresses = [schedule, kernels.target(to, rows, input)?];
        // SAFETY: a `NextBatch` into `rows` samples, and the caller's promise.
        unsafe { kernels.queue.launch("next_batch", rows * quads(input), &[&addresses, &shape_words(input)]) }
    };
    let seed = |logits: &Buffer, to: &mut Buffer| {
        let addresses = [schedule, logits.holding(rows, output)?, kernels.target(to, rows, output)?];
        let squared = match loss {
            Loss::CrossEntropy => 0,
            Loss::Squared => 1,
        };
        // SAFETY: a `Loss` on `rows` samples, and the caller's promise.
        unsafe {
            kernels.queue.launch("loss", rows, &[&addresses, &shape_words(output), &[rows as u64, squared]])
        }
    };
    space.sum.iter_mut().for_each(|sum| sum.written = false);
    program.add_gradient(space, batch, load, seed)
}
