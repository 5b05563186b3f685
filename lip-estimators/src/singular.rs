//! The largest singular value of a rectangular operator.
//!
//! Both methods alternate A and Aᵀ, starting on the side with fewer entries. Golub–Kahan
//! bidiagonalisation, reorthogonalised on that side, is Lanczos on AᵀA with the same products, and the
//! largest singular value loses no accuracy by being squared. So the eigenvalue iterations serve here too.

use std::slice;

use serde::{Deserialize, Serialize};

use crate::audit::{Ledger, Products, received};
use crate::combine::Transposed;
use crate::eigen::{Eigenvalue, Method, run};
use crate::error::{BoxError, Error, Result, require_at_least};
use crate::operator::RectangularOperator;
use crate::options::IterationOptions;
use crate::random::Random;
use crate::stop::Stop;
use crate::vector::{Vector, norm};

/// An approximation σ of the largest singular value, with unit vectors u and v.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct SingularValue<V> {
    /// σ = u·Av: a lower bound on ‖A‖, up to rounding, whether or not it has converged.
    pub value: f64,
    /// The norm of (Av − σu, Aᵀu − σv), or the rounding level. A singular value lies this close to σ.
    pub residual: f64,
    /// u, if [`IterationOptions::vectors`] asked for it, which costs one product. Not serialised.
    #[serde(skip)]
    pub left: Option<V>,
    /// v, likewise.
    #[serde(skip)]
    pub right: Option<V>,
    /// The products with A and with Aᵀ together.
    pub products: usize,
    /// Why the iteration stopped.
    pub stop: Stop,
}

/// The largest singular value by thick-restart Golub–Kahan. The basis lives on the shorter side.
///
/// ```
/// use lip_estimators::nalgebra::DMatrix;
/// use lip_estimators::{IterationOptions, golub_kahan};
///
/// let top = golub_kahan(&DMatrix::from_element(4, 25, 1.0), &IterationOptions::default())?;
/// assert!((top.value - 10.0).abs() < 1e-12);
/// # Ok::<(), lip_estimators::Error>(())
/// ```
pub fn golub_kahan<O: RectangularOperator>(
    operator: O,
    options: &IterationOptions,
) -> Result<SingularValue<O::Vector>> {
    from_shorter_side(operator, Method::Lanczos, options)
}

/// The largest singular value by the power method: u ← Av / ‖Av‖, v ← Aᵀu / ‖Aᵀu‖, σ = u·Av.
pub fn power_singular_value<O: RectangularOperator>(
    operator: O,
    options: &IterationOptions,
) -> Result<SingularValue<O::Vector>> {
    from_shorter_side(operator, Method::Power, options)
}

fn from_shorter_side<O: RectangularOperator>(
    operator: O,
    method: Method,
    options: &IterationOptions,
) -> Result<SingularValue<O::Vector>> {
    if operator.domain().dimension <= operator.codomain().dimension {
        return from_domain(operator, method, options);
    }
    let top = from_domain(Transposed(operator), method, options)?;
    Ok(SingularValue { left: top.right, right: top.left, ..top })
}

fn from_domain<O: RectangularOperator>(
    operator: O,
    method: Method,
    options: &IterationOptions,
) -> Result<SingularValue<O::Vector>> {
    let codomain = operator.codomain();
    let domain = operator.domain().with_epsilon(codomain.epsilon);
    let (forward, backward) = (Ledger::new(codomain.clone())?, Ledger::new(domain.clone())?);
    let mut gram = Gram { operator, forward, backward, unit: None };
    let reserved = usize::from(options.vectors);
    require_at_least("max_products", options.max_products, 2 + reserved)?;
    let steps = IterationOptions { max_products: (options.max_products - reserved) / 2, ..*options };
    let Eigenvalue { pair, stop, .. } = run(&mut *method.start(&domain, &steps)?, &mut gram)?.into_single();

    let (unit, root) = (gram.unit.unwrap_or(1.0), pair.value.max(0.0).sqrt());
    // AᵀAv − σ²v = σ (Aᵀu − σv).
    let residual = if root > 0.0 { pair.residual / root } else { pair.residual.sqrt() };
    let mut left = None;
    if let Some(right) = &pair.vector {
        let image = gram.forward(right)?;
        let scale = norm(&image)?.recip();
        // Any unit vector is a singular vector of the zero operator.
        left = Some(match scale.is_finite() {
            true => image.scaled(scale)?,
            false => Random::new(options.seed).direction(&codomain, &[])?,
        });
    }
    let products = gram.forward.products + gram.backward.products;
    Ok(SingularValue {
        value: unit * root,
        residual: unit * residual,
        left,
        right: pair.vector,
        products,
        stop,
    })
}

/// AᵀA / unit².
struct Gram<O: RectangularOperator> {
    operator: O,
    forward: Ledger<O::Vector>,
    backward: Ledger<O::Vector>,
    /// The norm of the first product. Dividing by it keeps the squares within the range of `f32`.
    unit: Option<f64>,
}

impl<O: RectangularOperator> Gram<O> {
    fn forward(&mut self, vector: &O::Vector) -> Result<O::Vector> {
        checked(vector, |block| self.operator.forward(block), &mut self.forward, &self.backward)
    }
}

impl<O: RectangularOperator> Products<O::Vector> for Gram<O> {
    fn apply(&mut self, block: &[O::Vector]) -> Result<Vec<O::Vector>> {
        let product = |vector| {
            let image = self.forward(vector)?;
            let gain = self.forward.gain;
            let scale = self.unit.get_or_insert(if gain > 0.0 { gain } else { 1.0 }).recip();
            let backward = |block: &[_]| self.operator.backward(block);
            Ok(checked(&image.scaled(scale)?, backward, &mut self.backward, &self.forward)?.scaled(scale)?)
        };
        block.iter().map(product).collect()
    }
}

/// One product, entered in `ledger` and checked against the products of the `transpose`.
fn checked<V: Vector>(
    input: &V,
    apply: impl FnOnce(&[V]) -> Result<Vec<V>, BoxError>,
    ledger: &mut Ledger<V>,
    transpose: &Ledger<V>,
) -> Result<V> {
    let block = slice::from_ref(input);
    let output = received(block, apply(block))?.swap_remove(0);
    ledger.record(input, &output)?;
    match ledger.defect(transpose, input, &output)? {
        Some(defect) => Err(Error::WrongTranspose { defect }),
        None => Ok(output),
    }
}
