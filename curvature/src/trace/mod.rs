//! Traces, mostly without any matrix product.
//!
//! tr G = mean ‖Jₙᵀ·Sₙ‖²_F for the factor SₙSₙᵀ = ∂²ℓₙ/∂f², so it is a mean of per-sample gradient norms:
//! K pullbacks give it exactly, and a pullback of Sₙ·z for random signs z gives it without bias.
//! Where f is linear in each single parameter, H and G have the same diagonal.

mod products;

use lip_autodiff::{Group, Masks, Pass, random, softmax, tensors};
use lip_estimators::RunningMean;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::lipschitz::one_hot;
use crate::samples::sampling_error;
use crate::{Curvature, Error, Estimate, Matrix, PerSample, Result};

/// One sample in this many is treated exactly: those with the largest 1 − ‖p‖².
/// In an interpolating network they carry most of the trace.
const EXACT_ONE_IN: usize = 10;
/// The fewest probes that show their own error.
const FEWEST_PROBES: usize = 2;
/// The fewest degrees of freedom, over all samples, in an error that is trusted enough to stop on.
const FEWEST_DEGREES: usize = 30;

/// How a trace is found. The Fisher matrix's and the gradient noise's take one exact pass, unless Hutchinson's
/// method is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TraceMethod {
    /// The cheapest of the others that is valid for the network and reaches this standard error.
    Auto {
        /// The standard error as a share of the trace.
        relative_error: f64,
    },
    /// One pullback for each class. The Hessian of a network that is not piecewise linear takes one product for
    /// each parameter instead, and at most 20,000.
    Exact,
    /// Exact on the least certain tenth of the samples, with random pullbacks on the others. It is refused for
    /// the Hessian of a network that is not piecewise linear.
    Sampled {
        /// Pullbacks for each of those others: at least 2.
        probes: usize,
    },
    /// For such a Hessian: tr G, plus Hutchinson's estimate of tr(H − G), which varies far less than that of tr H.
    Corrected {
        /// The number of products: at least 2.
        probes: usize,
    },
    /// The paper's: the mean of zᵀAz over random signs z, each a product over all samples. It uses 100.
    Hutchinson {
        /// The number of products: at least 2.
        probes: usize,
    },
}

impl Default for TraceMethod {
    fn default() -> Self {
        Self::Auto { relative_error: 0.01 }
    }
}

/// A trace and its parts. The standard errors are those of the random probes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// The whole trace.
    pub total: Estimate,
    /// Each layer's name and its share.
    pub layers: Vec<(String, Estimate)>,
    /// The method that gave it. Never `Auto`.
    pub method: TraceMethod,
    /// Each sample's term of the mean. The methods that take products have none.
    pub per_sample: Option<PerSample>,
}

impl Trace {
    /// The trace over a `population` from which the examples were drawn at random, with both of its errors.
    /// `None` for the methods that take products.
    pub fn in_population(&self, population: usize) -> Option<Estimate> {
        let terms = self.per_sample.as_ref()?.values();
        // The spread of the terms holds the probes' noise already, but the finite population shrinks that part too.
        let drawn = (terms.len() as f64 / population as f64).min(1.0);
        let sampling = sampling_error(terms.iter().copied().collect(), terms.len(), population);
        Some(Estimate {
            value: self.total.value,
            std_error: sampling.hypot(self.total.std_error * drawn.sqrt()),
        })
    }
}

/// One sample's term, by layer and then in total: the mean over its probes and that mean's variance.
type Term = Vec<(f64, f64)>;

impl Curvature<'_> {
    /// The trace, whole and by layer. Probes are keyed by the seed and the sample, not by the batch.
    pub fn trace(&self, method: TraceMethod, seed: u64) -> Result<Trace> {
        if let TraceMethod::Sampled { probes }
        | TraceMethod::Hutchinson { probes }
        | TraceMethod::Corrected { probes } = method
        {
            Error::require(probes >= FEWEST_PROBES, "the number of probes", probes as f64, "at least 2")?;
        }
        match (method, self.matrix) {
            (TraceMethod::Hutchinson { probes }, _) => self.hutchinson(probes, seed),
            (_, Matrix::EmpiricalFisher | Matrix::GradientNoise) => self.gradient_trace(),
            (_, Matrix::Hessian) if !self.network.graph().is_piecewise_linear() => self.curved(method, seed),
            (TraceMethod::Auto { relative_error }, _) => self.cheapest(relative_error, seed),
            (TraceMethod::Corrected { .. }, _) => self.trace(TraceMethod::Exact, seed),
            (TraceMethod::Exact, _) => self.summarise(method, self.factor_terms(&self.all_samples(), None)?),
            (TraceMethod::Sampled { probes }, _) => {
                let (hard, easy) = self.strata()?;
                self.stratified((&hard, self.factor_terms(&hard, None)?), &easy, probes, seed)
            }
        }
    }

    fn cheapest(&self, relative_error: f64, seed: u64) -> Result<Trace> {
        Error::require(relative_error > 0.0, "the relative error", relative_error, "positive")?;
        let classes = self.network.graph().output_count();
        // Ranking the samples and a second forward pass cost about two pullbacks.
        let pays = |probes: usize| probes.saturating_add(classes / EXACT_ONE_IN + 2) < classes;
        if !pays(FEWEST_PROBES) {
            return self.trace(TraceMethod::Exact, seed);
        }
        let (hard, easy) = self.strata()?;
        let exact = self.factor_terms(&hard, None)?;
        let mut probes = FEWEST_PROBES.max(1 + FEWEST_DEGREES.div_ceil(easy.len().max(1)));
        while pays(probes) {
            let trace = self.stratified((&hard, exact.clone()), &easy, probes, seed)?;
            let excess = trace.total.std_error / (relative_error * trace.total.value);
            if trace.total.std_error == 0.0 || excess <= 1.0 {
                return Ok(trace);
            }
            probes = (probes as f64 * excess * excess * 1.2).ceil() as usize;
        }
        let rest = self.factor_terms(&easy, None)?;
        self.summarise(TraceMethod::Exact, in_order([(&hard[..], exact), (&easy, rest)]))
    }

    fn stratified(
        &self,
        hard: (&[usize], Vec<Term>),
        easy: &[usize],
        probes: usize,
        seed: u64,
    ) -> Result<Trace> {
        let sampled = self.factor_terms(easy, Some((probes, seed)))?;
        self.summarise(TraceMethod::Sampled { probes }, in_order([hard, (easy, sampled)]))
    }

    /// The samples to treat exactly, and the others.
    fn strata(&self) -> Result<(Vec<usize>, Vec<usize>)> {
        let doubt = |_, logits: &[f64]| [1.0 - softmax(logits).iter().map(|p| p * p).sum::<f64>()];
        let pass = Pass::over(self.examples.inputs()).masks(Masks::Fast);
        let doubts = self.network.run(pass, |group| Ok::<_, Error>(group.map_rows(doubt)))?.values;
        let mut hard = self.all_samples();
        hard.sort_by(|&a, &b| doubts[b].total_cmp(&doubts[a]));
        let easy = hard.split_off(hard.len().div_ceil(EXACT_ONE_IN));
        Ok((hard, easy))
    }

    /// The terms of tr G at `samples`: exact, or from this many probes with this seed.
    fn factor_terms(&self, samples: &[usize], probes: Option<(usize, u64)>) -> Result<Vec<Term>> {
        let classes = self.network.graph().output_count();
        self.terms(
            samples,
            probes.is_some(),
            probes.map_or(classes, |(count, _)| count),
            |index, sample, logits| {
                let probe: Vec<f64> = match probes {
                    None => one_hot(index, classes).collect(),
                    Some((_, seed)) => {
                        let mut stream = random::stream(seed, "trace probes", sample as u64);
                        stream.set_stream(index as u64);
                        (0..classes).map(|_| if stream.random() { 1.0 } else { -1.0 }).collect()
                    }
                };
                self.loss.curvature_factor(logits, &probe)
            },
        )
    }

    /// mean ‖gₙ‖², less ‖ḡ‖² for the noise.
    fn gradient_trace(&self) -> Result<Trace> {
        let gradient =
            |_, sample: usize, logits: &[f64]| self.loss.gradient(logits, self.examples.target(sample));
        let mut terms = self.terms(&self.all_samples(), false, 1, gradient)?;
        if let Some(centre) = &self.centre {
            let parts =
                self.layers.iter().map(|layer| centre.narrow(0, layer.weight.start, layer.range().len()));
            let parts = parts.collect::<Result<Vec<_>, _>>()?;
            let squares =
                with_total(parts.iter().map(|part| tensors::dot(part, part)).collect::<Result<_, _>>()?);
            terms
                .iter_mut()
                .flat_map(|term| term.iter_mut().zip(&squares))
                .for_each(|(part, square)| part.0 -= square);
        }
        self.summarise(TraceMethod::Exact, terms)
    }

    /// ‖Jᵀc‖² for `count` cotangents of each sample: summed, or averaged if they are `random`.
    fn terms(
        &self,
        samples: &[usize],
        random: bool,
        count: usize,
        cotangent: impl Fn(usize, usize, &[f64]) -> Vec<f64> + Sync,
    ) -> Result<Vec<Term>> {
        if samples.is_empty() {
            return Ok(Vec::new());
        }
        let parameters = self.network.graph().parameters();
        let by_layer = |norms: &[f64]| {
            let within = |range: std::ops::Range<usize>| {
                parameters
                    .iter()
                    .zip(norms)
                    .filter(|(parameter, _)| range.contains(&parameter.range.start))
                    .map(|(_, norm)| norm)
                    .sum()
            };
            with_total(self.layers.iter().map(|layer| within(layer.range())).collect())
        };
        let visit = |group: &mut dyn Group| {
            let mut means = vec![vec![RunningMean::default(); self.layers.len() + 1]; group.samples().len()];
            for index in 0..count {
                let norms = group
                    .gradient_norms(&group.map_rows(|sample, logits| cotangent(index, sample, logits)))?;
                for (means, norms) in means.iter_mut().zip(norms.chunks(parameters.len())) {
                    means.iter_mut().zip(by_layer(norms)).for_each(|(mean, norm)| mean.push(norm));
                }
            }
            let part = |mean: &RunningMean| match (mean.mean().unwrap_or(0.0), random) {
                (value, true) => (value, mean.std_error().unwrap_or(0.0).powi(2)),
                (value, false) => (value * count as f64, 0.0),
            };
            Ok::<_, Error>(means.iter().map(|means| means.iter().map(part).collect()).collect())
        };
        Ok(self.network.run(Pass::over(self.examples.inputs()).samples(samples), visit)?.values)
    }

    fn summarise(&self, method: TraceMethod, terms: Vec<Term>) -> Result<Trace> {
        let count = terms.len() as f64;
        let estimate = |part: usize| Estimate {
            value: terms.iter().map(|term| term[part].0).sum::<f64>() / count,
            std_error: terms.iter().map(|term| term[part].1).sum::<f64>().sqrt() / count,
        };
        let total = self.layers.len();
        Ok(Trace {
            per_sample: Some(PerSample::new("the trace", terms.iter().map(|term| term[total].0).collect())?),
            total: estimate(total),
            layers: self
                .layers
                .iter()
                .enumerate()
                .map(|(part, layer)| (layer.name.clone(), estimate(part)))
                .collect(),
            method,
        })
    }

    fn all_samples(&self) -> Vec<usize> {
        (0..self.examples.count()).collect()
    }
}

fn with_total(mut parts: Vec<f64>) -> Vec<f64> {
    parts.push(parts.iter().sum());
    parts
}

fn in_order(strata: [(&[usize], Vec<Term>); 2]) -> Vec<Term> {
    let mut terms: Vec<_> =
        strata.into_iter().flat_map(|(samples, terms)| samples.iter().zip(terms)).collect();
    terms.sort_by_key(|&(sample, _)| sample);
    terms.into_iter().map(|(_, term)| term).collect()
}
