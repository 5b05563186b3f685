//! The traces that take no matrix product.
//!
//! tr G = mean ‖Jₙᵀ·Sₙ‖²_F for the factor SₙSₙᵀ = ∂²ℓₙ/∂f², so it is a mean of per-sample gradient norms:
//! K pullbacks give it exactly, and a pullback of Sₙ·z for random signs z gives it without bias.
//! Where f is linear in each single parameter, H and G have the same diagonal.

use lip_autodiff::{Group, Masks, Pass, random, softmax, tensors};
use lip_estimators::RunningMean;
use rand::RngExt;

use super::{FEWEST_PROBES, Trace, TraceMethod};
use crate::jacobian::one_hot;
use crate::{Curvature, Error, Estimate, PerSample, Result};

/// One sample in this many is treated exactly: those with the largest 1 − ‖p‖².
/// In an interpolating network they carry most of the trace.
const EXACT_ONE_IN: usize = 10;
/// The fewest degrees of freedom, over all samples, in an error that is trusted enough to stop on.
const FEWEST_DEGREES: usize = 30;

/// One sample's term, by layer and then in total: the mean over its probes and that mean's variance.
type Term = Vec<(f64, f64)>;

impl Curvature<'_> {
    pub(super) fn exact(&self) -> Result<Trace> {
        self.summarise(TraceMethod::Exact, self.factor_terms(&self.all_samples(), None)?)
    }

    pub(super) fn sampled(&self, probes: usize, seed: u64) -> Result<Trace> {
        let (hard, easy) = self.strata()?;
        self.stratified((&hard, self.factor_terms(&hard, None)?), &easy, probes, seed)
    }

    pub(super) fn cheapest(&self, relative_error: f64, seed: u64) -> Result<Trace> {
        Error::require(relative_error > 0.0, "the relative error", relative_error, "positive")?;
        let classes = self.network.graph().output_count();
        // Ranking the samples and a second forward pass cost about two pullbacks.
        let pays = |probes: usize| probes.saturating_add(classes / EXACT_ONE_IN + 2) < classes;
        if !pays(FEWEST_PROBES) {
            return self.exact();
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
    pub(super) fn gradient_trace(&self) -> Result<Trace> {
        let gradient =
            |_, sample: usize, logits: &[f64]| self.loss.gradient(logits, self.examples.target(sample));
        let mut terms = self.terms(&self.all_samples(), false, 1, gradient)?;
        if let Some(centre) = &self.centre {
            let parts = self.by_layer(centre)?;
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
        let per_sample =
            |part: usize| PerSample::new("the trace", terms.iter().map(|term| term[part].0).collect());
        let total = self.layers.len();
        Ok(Trace {
            per_sample: Some(per_sample(total)?),
            per_sample_by_layer: (0..total).map(per_sample).collect::<Result<_>>()?,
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
