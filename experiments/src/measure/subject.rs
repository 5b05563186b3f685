//! Computing each metric on one network.

use anyhow::{Context, Result, ensure};
use lip_autodiff::{Examples, Loss, Network, tensors};
use lip_curvature::estimators::{Eigenpair, IterationOptions, Stop, Which, lanczos, spectrum_ends};
use lip_curvature::{
    BoundOptions, Check, Curvature, Dynamics, Estimate, FlatVector, Matrix, PerSample, Statement, TraceMethod,
};
use lip_training::{Optimiser, Settings};

use super::{Measurement, Measurements, Metric, Options, Remark};
use crate::data::draw;

/// `hessian_min_nonzero` counts eigenvalues below these shares of the largest magnitude as zero.
const ZERO_THRESHOLDS: [f64; 2] = [1e-3, 1e-5];
/// The samples from which the theorems take the Hessian's non-uniformity.
const NON_UNIFORMITY_SAMPLES: usize = 32;

/// A network, and the examples to measure it on.
pub struct Subject<'a> {
    network: &'a Network,
    examples: Examples,
    /// Where `examples` are among all those of the split.
    pub indices: Vec<usize>,
    population: usize,
    loss: Loss,
    options: &'a Options,
    /// How the network started and was trained, if it comes from a run.
    pub origin: Option<(&'a Network, Settings)>,
}

impl<'a> Subject<'a> {
    pub fn new(network: &'a Network, split: &Examples, loss: Loss, options: &'a Options) -> Result<Self> {
        options.check()?;
        let population = split.count();
        let indices = draw(population, options.samples.map_or(population, usize::from), options.seed);
        let examples = if indices.len() < population { split.select(&indices)? } else { split.clone() };
        let examples = examples.like(network.parameters())?;
        Ok(Self { network, examples, indices, population, loss, options, origin: None })
    }

    /// Says that its examples are those at `indices` among a `population` that was not read.
    pub fn drawn_from(self, indices: Vec<usize>, population: usize) -> Self {
        Self { indices, population, ..self }
    }

    /// A regression has none.
    pub fn labels(&self) -> Option<&[u32]> {
        self.examples.labels().ok()
    }

    /// The metric, along with the others of its family that exist for these examples.
    pub fn measure(&self, metric: Metric) -> Result<Measurements> {
        let Self { network, examples, loss, .. } = self;
        ensure!(
            !(metric.needs_classes() && examples.is_regression()),
            "{} needs class labels, and this data has real targets",
            metric.name()
        );
        let only = |measurement| vec![(metric, measurement)];
        let found = match metric {
            Metric::Loss | Metric::Error | Metric::Confidence => {
                let scores = lip_curvature::scores(network, examples, *loss)?;
                let all = [
                    (Metric::Loss, Some(scores.loss)),
                    (Metric::Error, scores.error),
                    (Metric::Confidence, scores.confidence),
                ];
                let mean = |values: PerSample| self.summary(values.mean_in(self.population), values);
                all.into_iter().filter_map(|(metric, values)| Some((metric, mean(values?)))).collect()
            }
            Metric::Lipschitz => {
                let found =
                    lip_curvature::lipschitz_with(network, examples.inputs(), &self.options.lipschitz())?;
                let norms = self.norms(found.norms).remarked(Remark::Unconverged, !found.converged);
                only(if found.residual > 0.0 { norms.with("residual", found.residual) } else { norms })
            }
            Metric::LossJacobian => only(self.norms(lip_curvature::loss_jacobian(network, examples, *loss)?)),
            Metric::UpperBound => only(self.upper_bound()?),
            Metric::Distance => only(self.distance()?),
            Metric::ParameterNorm => {
                only(Measurement::of(tensors::dot(network.parameters(), network.parameters())?.sqrt()))
            }
            Metric::HessianTrace => only(self.trace(Matrix::Hessian)?),
            Metric::GgnTrace => only(self.trace(Matrix::GaussNewton)?),
            Metric::NoiseTrace => only(self.trace(Matrix::GradientNoise)?),
            Metric::HessianMax | Metric::HessianMin => {
                let mut hessian = self.curvature(Matrix::Hessian)?;
                let ends = spectrum_ends(&mut hessian, &self.iteration())?;
                let end = |pair| self.eigenvalue(&hessian, pair, ends.products, ends.stop);
                vec![(Metric::HessianMax, end(&ends.largest)?), (Metric::HessianMin, end(&ends.smallest)?)]
            }
            Metric::HessianMinNonzero => only(self.smallest_nonzero()?),
            Metric::GgnMax => only(self.largest(Matrix::GaussNewton)?),
            Metric::NoiseMax => only(self.largest(Matrix::GradientNoise)?),
            Metric::Theorems => return self.theorems(),
        };
        Ok(found.into_iter().map(|(metric, measurement)| (metric.name(), measurement)).collect())
    }

    pub fn curvature(&self, matrix: Matrix) -> Result<Curvature<'a>> {
        let whole = Curvature::new(self.network, &self.examples, self.loss, matrix)?;
        Ok(if self.options.layers.is_empty() { whole } else { whole.on_layers(&self.options.layers)? })
    }

    fn is_subset(&self) -> bool {
        self.examples.count() < self.population
    }

    fn summary(&self, estimate: Estimate, values: PerSample) -> Measurement {
        let std_error = self.is_subset().then_some(estimate.std_error);
        Measurement { std_error, per_sample: Some(values), ..Measurement::of(estimate.value) }
    }

    fn norms(&self, norms: PerSample) -> Measurement {
        let (mean, max) = (norms.mean(), norms.max());
        self.summary(norms.root_mean_square_in(self.population), norms).with("mean", mean).with("max", max)
    }

    fn upper_bound(&self) -> Result<Measurement> {
        let bound = lip_curvature::upper_bound(
            self.network,
            &BoundOptions { seed: self.options.seed, ..Default::default() },
        )?;
        let layers = bound
            .layers
            .into_iter()
            .map(|norm| (norm.layer, Measurement::of(norm.upper).with("lower", norm.lower)));
        Ok(Measurement::of(bound.value)
            .with("lower", bound.from_lower_ends)
            .with("product", bound.product)
            .with_layers(layers))
    }

    /// The value is that of all layers' weights together.
    fn distance(&self) -> Result<Measurement> {
        let (start, _) = self.origin.context("distance needs the initial weights: measure with --run")?;
        let (now, initial) =
            (tensors::to_host(self.network.parameters())?, tensors::to_host(start.parameters())?);
        let weights = || self.network.graph().layers().iter().flat_map(|layer| layer.weight.clone());
        let moved: f64 = weights().map(|at| (now[at] - initial[at]).powi(2)).sum();
        let size: f64 = weights().map(|at| initial[at].powi(2)).sum();
        let layers = lip_curvature::distance(self.network, start.parameters())?.into_iter();
        let layers = layers.map(|found| {
            (found.layer, Measurement::of(found.value).remarked(Remark::Absolute, found.absolute))
        });
        Ok(Measurement::of((moved / size).sqrt()).with_layers(layers))
    }

    fn trace(&self, matrix: Matrix) -> Result<Measurement> {
        let (method, seed) = (self.options.trace(), self.options.seed);
        let probed = self.curvature(matrix)?.trace(method, seed)?;
        let unconverged = matches!(method, TraceMethod::Auto { relative_error }
            if probed.total.std_error > relative_error * probed.total.value.abs());
        let trace = match probed.clone().in_population(self.population) {
            Some(trace) => trace,
            None if !self.is_subset() => probed,
            // Probes say nothing of how the samples differ, so a per-sample trace does: G's, in the Hessian's place.
            None => {
                let stand_in =
                    self.curvature(if matrix == Matrix::Hessian { Matrix::GaussNewton } else { matrix })?;
                let spread = stand_in.trace(TraceMethod::default(), seed)?.in_population(self.population);
                probed.with_errors_of(&spread.context("the default trace has no terms by sample")?)
            }
        };
        let layers =
            trace.layers.into_iter().map(|(layer, estimate)| (layer, Measurement::estimated(estimate)));
        let found = Measurement { per_sample: trace.per_sample, ..Measurement::estimated(trace.total) };
        Ok(found.remarked(Remark::Unconverged, unconverged).with_layers(layers))
    }

    fn iteration(&self) -> IterationOptions {
        IterationOptions { vectors: self.is_subset(), ..self.options.iteration() }
    }

    fn largest(&self, matrix: Matrix) -> Result<Measurement> {
        let mut curvature = self.curvature(matrix)?;
        let found = lanczos(&mut curvature, Which::Largest(1), &self.iteration())?;
        self.eigenvalue(
            &curvature,
            found.pairs.first().context("Lanczos found nothing")?,
            found.products,
            found.stop,
        )
    }

    fn eigenvalue(
        &self,
        curvature: &Curvature,
        pair: &Eigenpair<FlatVector>,
        products: usize,
        stop: Stop,
    ) -> Result<Measurement> {
        let std_error = pair
            .vector
            .as_ref()
            .map_or(Ok(0.0), |vector| curvature.sampling_error(&vector.0, self.population))?;
        let found = Measurement::estimated(Estimate { value: pair.value, std_error });
        Ok(found
            .with("residual", pair.residual)
            .with("products", products as f64)
            .remarked(Remark::Unconverged, stop == Stop::Budget))
    }

    /// The value is that at the first threshold.
    fn smallest_nonzero(&self) -> Result<Measurement> {
        let hessian = self.curvature(Matrix::Hessian)?;
        let mut found = Measurement::default();
        if hessian.dimension() <= self.options.dense_limit {
            let spectrum = hessian.dense_spectrum(self.options.dense_limit)?;
            found.value = spectrum.smallest_nonzero(ZERO_THRESHOLDS[0]);
            for threshold in ZERO_THRESHOLDS {
                found = found.with(
                    &format!("above_{threshold:e}"),
                    spectrum.smallest_nonzero(threshold).unwrap_or(f64::NAN),
                );
            }
        }
        let unresolved = found.value.is_none();
        Ok(found.remarked(Remark::Unresolved, unresolved))
    }

    /// Each value is the ratio of the left side to the right. Stability needs the settings of a run of SGD.
    fn theorems(&self) -> Result<Measurements> {
        let Self { network, examples, loss, .. } = self;
        let mut checks = lip_curvature::check_gradient_bounds(network, examples, *loss)?;
        if let Some((_, Settings { optimiser: Optimiser::Sgd, rate, momentum, batch_size, .. })) = self.origin
        {
            let dynamics = Dynamics { rate, momentum, batch_size, samples: self.population };
            let subset = draw(examples.count(), NON_UNIFORMITY_SAMPLES, self.options.seed);
            checks.extend(lip_curvature::check_stability(
                network,
                examples,
                &subset,
                *loss,
                &dynamics,
                &self.options.iteration(),
            )?);
        }
        let sides = |check: &Check| {
            let found = Measurement::of(check.ratio()).with("left", check.left).with("right", check.right);
            found.remarked(Remark::Unconverged, !check.converged)
        };
        let (by_layer, whole): (Vec<_>, Vec<_>) =
            checks.iter().partition(|check| check.statement == Statement::Theorem1AtLayer);
        let named = whole.into_iter().map(|check| {
            let layers = by_layer.iter().filter(|_| check.statement == Statement::Theorem1);
            let layers = layers.map(|check| (check.layer.clone().unwrap_or_default(), sides(check)));
            Ok((
                serde_json::from_value(serde_json::to_value(check.statement)?)?,
                sides(check).with_layers(layers),
            ))
        });
        named.collect()
    }
}
