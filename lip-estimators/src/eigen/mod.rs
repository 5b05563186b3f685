//! Eigenvalues of symmetric operators.

mod iteration;
mod krylov;
mod lockstep;
mod power;
mod restarted;
mod target;

use serde::{Deserialize, Serialize};

pub use iteration::Method;
pub(crate) use iteration::run;
pub use lockstep::largest_in_lockstep;
pub use target::Which;

use crate::audit::Audited;
use crate::error::Result;
use crate::operator::SymmetricOperator;
use crate::options::IterationOptions;
use crate::stop::Stop;
use power::Power;
use restarted::Lanczos;
use target::Target;

/// An approximate eigenvalue θ and its unit vector x.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Eigenpair<V> {
    /// θ = x·Ax, which never lies beyond the ends of the spectrum.
    pub value: f64,
    /// ‖Ax − θx‖, or the rounding level if that is more. An eigenvalue lies this close to θ.
    pub residual: f64,
    /// x, if [`IterationOptions::vectors`] asked for it. Not serialised.
    #[serde(skip)]
    pub vector: Option<V>,
}

/// One eigenvalue, and what it cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Eigenvalue<V> {
    /// The value, its residual and its vector.
    pub pair: Eigenpair<V>,
    /// The products taken.
    pub products: usize,
    /// Why the iteration stopped.
    pub stop: Stop,
}

/// The result of [`lanczos`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Eigenpairs<V> {
    /// The most extreme first. Fewer than wanted only if the dimension or the budget is smaller.
    pub pairs: Vec<Eigenpair<V>>,
    /// The products taken.
    pub products: usize,
    /// Why the iteration stopped.
    pub stop: Stop,
}

impl<V> Eigenpairs<V> {
    /// The eigenvalues alone.
    pub fn values(&self) -> Vec<f64> {
        self.pairs.iter().map(|pair| pair.value).collect()
    }

    /// For the searches that always end with one pair.
    pub(crate) fn into_single(mut self) -> Eigenvalue<V> {
        Eigenvalue { pair: self.pairs.swap_remove(0), products: self.products, stop: self.stop }
    }
}

/// The result of [`spectrum_ends`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct SpectrumEnds<V> {
    /// The algebraically largest eigenvalue, approached from below.
    pub largest: Eigenpair<V>,
    /// The algebraically smallest eigenvalue, approached from above.
    pub smallest: Eigenpair<V>,
    /// The products taken.
    pub products: usize,
    /// Why the iteration stopped. It has converged only when both ends have.
    pub stop: Stop,
}

/// The result of [`smallest_nonzero`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct SmallestNonzero<V> {
    /// The eigenvalue, or `None` if it is unresolved.
    pub resolved: Option<Eigenpair<V>>,
    /// The products taken.
    pub products: usize,
    /// Why the iteration stopped. Unresolved with [`Stop::Budget`] may only need more products;
    /// otherwise there is no such eigenvalue, or no gap below it.
    pub stop: Stop,
}

/// Extreme eigenvalues with their multiplicity, by Lanczos with full reorthogonalisation and thick restart.
///
/// For k eigenvalues it iterates on a block of k vectors, because a single one finds only one copy
/// of a repeated eigenvalue. A converged run can still miss an eigenvalue that lies m tolerances
/// further out, but only if the start is m times closer than usual to orthogonal to its vector.
///
/// ```
/// use lip_estimators::nalgebra::{DMatrix, DVector};
/// use lip_estimators::{IterationOptions, Which, lanczos};
///
/// let matrix = DMatrix::from_diagonal(&DVector::from_vec(vec![-5.0, 3.0, 1.0]));
/// let top = lanczos(&matrix, Which::LargestMagnitude(2), &IterationOptions::default())?.values();
/// assert!((top[0] + 5.0).abs() < 1e-12 && (top[1] - 3.0).abs() < 1e-12);
/// # Ok::<(), lip_estimators::Error>(())
/// ```
pub fn lanczos<O: SymmetricOperator>(
    operator: O,
    which: Which,
    options: &IterationOptions,
) -> Result<Eigenpairs<O::Vector>> {
    search(operator, Target::Extreme(which), options)
}

/// The largest and the smallest eigenvalue from one Lanczos run.
///
/// The tolerance is relative to the spectral radius, so an end at or near zero converges too.
pub fn spectrum_ends<O: SymmetricOperator>(
    operator: O,
    options: &IterationOptions,
) -> Result<SpectrumEnds<O::Vector>> {
    let Eigenpairs { mut pairs, products, stop } = search(operator, Target::BothEnds, options)?;
    let smallest = pairs.swap_remove(1);
    Ok(SpectrumEnds { largest: pairs.swap_remove(0), smallest, products, stop })
}

/// The smallest eigenvalue λ above `threshold` times the spectral radius, if a gap sets it apart.
///
/// Where eigenvalues crowd zero, that λ would only echo the threshold. It is therefore resolved
/// only if no eigenvalue lies between λ/10 and λ. The tolerance is relative to λ itself.
pub fn smallest_nonzero<O: SymmetricOperator>(
    operator: O,
    threshold: f64,
    options: &IterationOptions,
) -> Result<SmallestNonzero<O::Vector>> {
    let Eigenpairs { mut pairs, products, stop } = search(operator, Target::AboveGap { threshold }, options)?;
    Ok(SmallestNonzero { resolved: pairs.pop().filter(|_| stop != Stop::Budget), products, stop })
}

/// The eigenvalue of largest magnitude, with its sign, by x ← Ax / ‖Ax‖.
///
/// It stops on the residual, and returns one of λ and −λ where they tie. [`lanczos`] needs far
/// fewer products; this needs only a few vectors.
pub fn power_method<O: SymmetricOperator>(
    operator: O,
    options: &IterationOptions,
) -> Result<Eigenvalue<O::Vector>> {
    let mut operator = Audited::new(operator)?;
    Ok(run(&mut Power::new(&operator.space, options)?, &mut operator)?.into_single())
}

fn search<O: SymmetricOperator>(
    operator: O,
    target: Target,
    options: &IterationOptions,
) -> Result<Eigenpairs<O::Vector>> {
    let mut operator = Audited::new(operator)?;
    run(&mut Lanczos::new(&operator.space, target, options)?, &mut operator)
}
