//! The distribution of the eigenvalues, by stochastic Lanczos quadrature.
//!
//! After m Lanczos steps from a unit vector z, the tridiagonal matrix's eigenvalues θ, weighted by the
//! squared first entries of their vectors, give z·f(A)z exactly for polynomials f of degree below 2m.
//! Over random z, that averages to the mean of f over the eigenvalues.

use std::f64::consts::TAU;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::audit::{Audited, Products};
use crate::dense::sorted_eigen;
use crate::error::{Result, require_at_least, require_positive};
use crate::mean::RunningMean;
use crate::operator::SymmetricOperator;
use crate::random::{Probe, Random};
use crate::stop::Stop;
use crate::vector::{Vector, orthogonalize, project_out};

/// Options for [`spectral_density`], which takes up to `probes · steps` products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DensityOptions {
    /// The Lanczos steps from each probe, which set the resolution. Default 64.
    pub steps: usize,
    /// The number of Rademacher probes, which sets the noise. Default 4.
    pub probes: usize,
    /// How many of the latest vectors to keep for reorthogonalisation, at least 2. With fewer than
    /// `steps`, a node may appear several times and share its weight. Default 100.
    pub basis_size: usize,
    /// The seed of the probes. Default 0.
    pub seed: u64,
}

impl Default for DensityOptions {
    fn default() -> Self {
        Self { steps: 64, probes: 4, basis_size: 100, seed: 0 }
    }
}

/// A discrete probability distribution on the real line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quadrature {
    /// Where the weight lies, ascending.
    pub nodes: Vec<f64>,
    /// The weight at each node. They sum to one.
    pub weights: Vec<f64>,
}

impl Quadrature {
    /// Σ weight · f(node).
    pub fn integrate(&self, f: impl Fn(f64) -> f64) -> f64 {
        self.nodes.iter().zip(&self.weights).map(|(&node, weight)| weight * f(node)).sum()
    }
}

/// An estimate of the distribution of the eigenvalues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpectralDensity {
    /// One quadrature for each probe; if exact, a single one whose nodes are the eigenvalues.
    pub quadratures: Vec<Quadrature>,
    /// The products taken.
    pub products: usize,
    /// [`Stop::Exact`], or [`Stop::Budget`] after the requested probes.
    pub stop: Stop,
}

/// A smoothed density on a grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DensityCurve {
    /// Where the density was evaluated.
    pub grid: Vec<f64>,
    /// The density there. It integrates to one over the real line.
    pub density: Vec<f64>,
    /// Its standard error over the probes: zeros if exact, and `None` from a single probe.
    /// The error of too few steps for the bandwidth is not included.
    pub std_errors: Option<Vec<f64>>,
}

impl SpectralDensity {
    /// The nodes and weights of all probes together.
    pub fn pooled(&self) -> Quadrature {
        let probes = self.quadratures.len() as f64;
        let mut points: Vec<_> =
            self.quadratures.iter().flat_map(|rule| rule.nodes.iter().zip(&rule.weights)).collect();
        points.sort_by(|a, b| a.0.total_cmp(b.0));
        let (nodes, weights) = points.into_iter().map(|(&node, weight)| (node, weight / probes)).unzip();
        Quadrature { nodes, weights }
    }

    /// The mean of `f` over the eigenvalues, tr f(A) / n, with one sample for each probe.
    pub fn mean_of(&self, f: impl Fn(f64) -> f64) -> RunningMean {
        self.quadratures.iter().map(|rule| rule.integrate(&f)).collect()
    }

    /// The density convolved with a Gaussian of standard deviation `bandwidth`, on an even grid of
    /// `points` that reaches four bandwidths past the outermost nodes.
    pub fn curve(&self, points: usize, bandwidth: f64) -> Result<DensityCurve> {
        require_at_least("points", points, 2)?;
        let nodes = self.pooled().nodes;
        require_at_least("the number of nodes", nodes.len(), 1)?;
        let (start, end) = (nodes[0] - 4.0 * bandwidth, nodes[nodes.len() - 1] + 4.0 * bandwidth);
        let grid = (0..points).map(|i| start + (end - start) * i as f64 / (points - 1) as f64);
        self.curve_on(grid.collect(), bandwidth)
    }

    /// As [`curve`](Self::curve), on a given grid.
    pub fn curve_on(&self, grid: Vec<f64>, bandwidth: f64) -> Result<DensityCurve> {
        require_positive("bandwidth", bandwidth)?;
        let kernel = |distance: f64| (-0.5 * (distance / bandwidth).powi(2)).exp() / (bandwidth * TAU.sqrt());
        let samples: Vec<_> = grid.iter().map(|at| self.mean_of(|node| kernel(node - at))).collect();
        let std_error = |at: &RunningMean| if self.stop == Stop::Exact { Some(0.0) } else { at.std_error() };
        let density = samples.iter().map(|at| at.mean).collect();
        Ok(DensityCurve { grid, density, std_errors: samples.iter().map(std_error).collect() })
    }
}

/// Estimates the distribution of the eigenvalues. It is exact if the steps or the probes reach the dimension.
pub fn spectral_density<O: SymmetricOperator>(
    operator: O,
    options: &DensityOptions,
) -> Result<SpectralDensity> {
    require_at_least("steps", options.steps, 1)?;
    require_at_least("probes", options.probes, 1)?;
    require_at_least("basis_size", options.basis_size, 2)?;
    let mut operator = Audited::new(operator)?;
    let (quadratures, stop) = if operator.space.dimension <= options.steps.max(options.probes) {
        (vec![all_eigenvalues(&mut operator)?], Stop::Exact)
    } else {
        let mut random = Random::new(options.seed);
        let quadratures = (0..options.probes).map(|_| gauss_quadrature(&mut operator, &mut random, options));
        (quadratures.collect::<Result<_>>()?, Stop::Budget)
    };
    Ok(SpectralDensity { quadratures, products: operator.ledger.products, stop })
}

fn all_eigenvalues<O: SymmetricOperator>(operator: &mut Audited<O>) -> Result<Quadrature> {
    let dimension = operator.space.dimension;
    let mut entries = Vec::new();
    operator.for_each_column(4, |_, column| entries.extend(column))?;
    let (nodes, _) = sorted_eigen(DMatrix::from_vec(dimension, dimension, entries))?;
    Ok(Quadrature { nodes, weights: vec![1.0 / dimension as f64; dimension] })
}

/// A restart would change the weights, so this recurrence bounds its memory by forgetting instead.
fn gauss_quadrature<O: SymmetricOperator>(
    operator: &mut Audited<O>,
    random: &mut Random,
    options: &DensityOptions,
) -> Result<Quadrature> {
    let mut next = random.vector(&operator.space, Probe::Rademacher)?;
    let mut length = (operator.space.dimension as f64).sqrt();
    let (mut recent, mut tridiagonal) = (Vec::new(), DMatrix::zeros(0, 0));
    for step in 0..options.steps {
        let current = next.scaled(length.recip())?;
        next = operator.apply_one(&current)?;
        tridiagonal.resize_mut(step + 1, step + 1, 0.0);
        if let Some(previous) = recent.last() {
            tridiagonal[(step, step - 1)] = length;
            next.add_scaled(-length, previous)?;
        }
        tridiagonal[(step, step)] = project_out(&mut next, &current)?;
        if recent.len() == options.basis_size {
            recent.remove(0);
        }
        recent.push(current);
        (_, length) = orthogonalize(&mut next, &recent)?;
        if length <= operator.space.rounding() * operator.ledger.gain {
            break;
        }
    }
    let (nodes, vectors) = sorted_eigen(tridiagonal)?;
    Ok(Quadrature { nodes, weights: vectors.row(0).iter().map(|entry| entry * entry).collect() })
}
