//! Timing the inner loops, on the cases that `peer/timings.py` times in PyTorch.

mod work;

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lip_autodiff::{Device, Examples, Loss, Network, Shape, Tensor, random};
use lip_curvature::{Curvature, Matrix, TraceMethod};
use lip_models::{NetworkSpec, Transformer};
use lip_training::text::{Pairs, TextSettings, TextTrainer};
use lip_training::{Settings, Trainer};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Serialize;

use crate::lanes::Lanes;
use crate::span::Span;

const BATCH: usize = 128;
/// The most values in a case's images: 4 GB.
const MOST_INPUTS: usize = 1 << 30;
/// A batch for translation has `BATCH` pairs of sentences of this length.
const SENTENCE: usize = 32;
const VOCABULARY: usize = 10_000;
/// A GPU is waited for only at the end of an epoch, so a training step is timed as one of this many.
const GPU_STEPS: usize = 50;
/// The most steps in one epoch of a sweep: CIFAR's.
const EPOCH_STEPS: usize = 390;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Job {
    Train,
    Evaluate,
    Lipschitz,
    Hvp,
    Trace,
    Noise,
    /// A training step of each width, side by side.
    Sweep,
}

/// `JOB:NETWORK:WIDTH[:CLASSES[:SIDE[:SAMPLES]]]` on random images, or `peak`. A sweep has a range of widths.
#[derive(Clone, Debug)]
pub struct Case {
    text: String,
    /// `None` is the processor's peak.
    task: Option<Task>,
}

#[derive(Clone, Debug)]
struct Task {
    job: Job,
    /// Empty for translation, which has a Transformer of `width` and as many tokens as `classes`.
    networks: Vec<NetworkSpec>,
    width: usize,
    classes: usize,
    shape: Shape,
    samples: usize,
}

/// One call of a case.
#[derive(Debug, Serialize)]
pub struct Timing<'a> {
    case: &'a str,
    ms: f64,
    /// The floating-point operations that the call takes by the plainest method, where that is a fixed number.
    #[serde(skip_serializing_if = "Option::is_none")]
    flop: Option<f64>,
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { text: text.into(), task: (text != "peak").then(|| text.parse()).transpose()? })
    }
}

impl Case {
    /// Times calls until they fill `budget`.
    pub fn time(&self, lanes: &Lanes, budget: Duration) -> Result<Timing<'_>> {
        let (ms, flop) = match &self.task {
            Some(task) => (task.time(lanes, budget)?, task.flop()?),
            None => (median_ms(&Device::Cpu, budget, || Ok(work::at_peak()))?, Some(work::at_peak())),
        };
        Ok(Timing { case: &self.text, ms, flop })
    }
}

impl FromStr for Task {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts: Vec<_> = text.split(':').collect();
        let ([job, name, width, sizes @ ..], ..=6) = (&parts[..], parts.len()) else {
            bail!("write JOB:NETWORK:WIDTH[:CLASSES[:SIDE[:SAMPLES]]], as in train:convnet:14")
        };
        let job = clap::ValueEnum::from_str(job, true)
            .ok()
            .context("the jobs are train, evaluate, lipschitz, hvp, trace, noise and sweep")?;
        let size = |index: usize, what: &str, usual: usize| {
            let size = sizes.get(index).map_or(Ok(usual), |size| size.parse()).ok();
            size.filter(|&size| size > 0).with_context(|| format!("{what} must be a whole number from 1"))
        };
        let translates = *name == "translation";
        let classes = size(0, "the number of classes", if translates { VOCABULARY } else { 10 })?;
        let (side, samples) = (size(1, "the images' side", 32)?, size(2, "the number of samples", BATCH)?);
        let shape = Shape::new(3, side, side);
        ensure!(shape.size().saturating_mul(samples) <= MOST_INPUTS, "the images would take over 4 GB");
        let spec = |width: &dyn std::fmt::Display| format!("{name}:{width}").parse();
        let (networks, width) = match job {
            _ if translates => {
                ensure!(
                    matches!(job, Job::Train) && classes > 1 && sizes.len() <= 1,
                    "write train:translation:WIDTH[:VOCABULARY], with two tokens or more"
                );
                (Vec::new(), width.parse()?)
            }
            Job::Sweep => (width.parse::<Span>()?.0.map(|width| spec(&width)).collect::<Result<_, _>>()?, 0),
            _ => (vec![spec(width)?], 0),
        };
        Ok(Self { job, networks, width, classes, shape, samples })
    }
}

impl Task {
    /// The time of one call in milliseconds.
    fn time(&self, lanes: &Lanes, budget: Duration) -> Result<f64> {
        let (device, loss) = (lanes.first(), Loss::CrossEntropy);
        let Some(&spec) = self.networks.first() else { return self.time_translation(device, budget) };
        let (network, examples) = self.draw(spec, device)?;
        let curvature = |matrix| Curvature::new(&network, &examples, loss, matrix);
        let time_product = |matrix: Curvature<'_>| {
            let direction = Tensor::new(normal("direction", matrix.dimension()), device)?;
            median_ms(device, budget, || Ok(matrix.product(&direction)?))
        };
        match self.job {
            Job::Evaluate => {
                median_ms(device, budget, || Ok(lip_curvature::scores(&network, &examples, loss)?))
            }
            Job::Lipschitz => {
                median_ms(device, budget, || Ok(lip_curvature::lipschitz(&network, examples.inputs())?))
            }
            Job::Hvp => time_product(curvature(Matrix::Hessian)?),
            Job::Noise => time_product(curvature(Matrix::GradientNoise)?),
            Job::Trace => {
                let matrix = curvature(Matrix::GaussNewton)?;
                median_ms(device, budget, || Ok(matrix.trace(TraceMethod::Exact, 0)?))
            }
            Job::Train => {
                let rounds =
                    if device.is_cpu() { 1 } else { (GPU_STEPS * BATCH).div_ceil(self.samples.max(BATCH)) };
                let (mut trainer, order) = (self.trainer(network)?, self.order(rounds));
                Ok(median_ms(device, budget, || Ok(trainer.steps(&examples, &order)?))? / rounds as f64)
            }
            Job::Sweep => self.time_sweep(lanes, budget),
        }
    }

    fn flop(&self) -> Result<Option<f64>> {
        let each = self.networks.iter().map(|spec| {
            let flop = work::per_sample(&spec.graph(self.shape, self.classes)?, self.job);
            Ok(flop.map(|flop| flop * self.samples as f64))
        });
        if self.networks.is_empty() { Ok(None) } else { each.sum() }
    }

    fn time_translation(&self, device: &Device, budget: Duration) -> Result<f64> {
        let start = Transformer::new(self.width, self.classes).build(0)?;
        let network = Network::new(start.graph().clone(), &start.parameters().to_device(device)?)?;
        let mut stream = random::stream(0, "tokens", 0);
        let mut sentence = || (0..SENTENCE).map(|_| stream.random_range(1..self.classes as u32)).collect();
        let pairs = Pairs::new((0..BATCH).map(|_| [sentence(), sentence()]).collect())?;
        let mut trainer = TextTrainer::new(
            network,
            &pairs,
            TextSettings { batch_tokens: BATCH * SENTENCE, ..TextSettings::default() },
        )?;
        median_ms(device, budget, || Ok(trainer.step()?))
    }

    /// Runs ever longer sweeps until one fills the budget. Its time includes setting up each network, so
    /// it must also be ten times as long as the shortest.
    fn time_sweep(&self, lanes: &Lanes, budget: Duration) -> Result<f64> {
        let (mut steps, mut shortest) = (1, Duration::MAX);
        loop {
            let start = Instant::now();
            lanes.run(
                self.networks.clone(),
                |spec| spec.width as u64,
                |spec, lane| {
                    let (network, examples) = self.draw(spec, lane.device)?;
                    let mut trainer = self.trainer(network)?;
                    for done in (0..steps).step_by(EPOCH_STEPS) {
                        trainer.set_threads(lane.threads());
                        trainer.steps(&examples, &self.order(EPOCH_STEPS.min(steps - done)))?;
                    }
                    Ok(())
                },
            )?;
            let elapsed = start.elapsed();
            shortest = shortest.min(elapsed);
            let wanted = budget.max(10 * shortest);
            if elapsed >= wanted || budget.is_zero() {
                return Ok(elapsed.as_secs_f64() * 1e3 / steps as f64);
            }
            steps = (steps as f64 * (1.5 * wanted.div_duration_f64(elapsed)).clamp(2.0, 100.0)) as usize;
        }
    }

    fn draw(&self, spec: NetworkSpec, device: &Device) -> Result<(Network, Examples)> {
        let (graph, Self { shape, samples, classes, .. }) = (spec.graph(self.shape, self.classes)?, self);
        let dims = (*samples, shape.channels, shape.height, shape.width);
        let inputs = Tensor::from_vec(normal("inputs", samples * shape.size()), dims, device)?;
        let examples =
            Examples::new(&inputs, (0..*samples).map(|sample| (sample % classes) as u32).collect())?;
        // Dense weights of the usual size keep every path alive, where Fixup's zeros would not.
        let mut weights = normal("weights", graph.parameter_count());
        for layer in graph.layers() {
            weights[layer.range()]
                .iter_mut()
                .for_each(|weight| *weight /= (3.0 * layer.fan_in() as f32).sqrt());
        }
        Ok((Network::new(graph, &Tensor::new(weights, device)?)?, examples))
    }

    fn trainer(&self, network: Network) -> Result<Trainer> {
        let batch_size = BATCH.min(self.samples);
        Ok(Trainer::new(network, Settings { rate: 1e-4, batch_size, ..Settings::default() })?)
    }

    /// All samples, over and over.
    fn order(&self, rounds: usize) -> Vec<usize> {
        (0..self.samples).cycle().take(rounds * self.samples).collect()
    }
}

fn normal(purpose: &str, count: usize) -> Vec<f32> {
    random::stream(0, purpose, 0).sample_iter(StandardNormal).take(count).collect()
}

fn median_ms<T>(device: &Device, budget: Duration, mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut timed = || {
        let start = Instant::now();
        call()?;
        device.synchronize()?;
        anyhow::Ok(start.elapsed())
    };
    if timed()? < budget {
        timed()?;
    }
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < 3 || start.elapsed() < budget {
        times.push(timed()?);
    }
    times.sort();
    Ok(times[times.len() / 2].as_nanos() as f64 / 1e6)
}
