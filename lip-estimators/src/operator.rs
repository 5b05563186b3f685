//! Linear operators, known only through their products with blocks of vectors.

use nalgebra::{DMatrix, DVector, RealField};

use crate::error::{BoxError, Result, require_size};
use crate::vector::{Space, Vector};

/// A symmetric linear map A.
///
/// Estimators take their operator by value. Pass `&mut operator` to keep it, `&matrix` for a
/// nalgebra matrix, or [`from_fn`] for a closure.
pub trait SymmetricOperator {
    /// The vectors it acts on.
    type Vector: Vector;

    /// The space of its inputs and outputs.
    fn space(&self) -> Space<Self::Vector>;

    /// A·v for each v of `block`, in order. The block is never empty.
    fn apply(&mut self, block: &[Self::Vector]) -> Result<Vec<Self::Vector>, BoxError>;
}

/// A linear map A between two spaces, with its transpose.
///
/// Pass `&mut operator` to keep it, `&matrix` for a nalgebra matrix, or [`rectangular_from_fns`]
/// for two closures.
pub trait RectangularOperator {
    /// The vectors of both sides.
    type Vector: Vector;

    /// The space of its inputs: one entry for each column.
    fn domain(&self) -> Space<Self::Vector>;

    /// The space of its outputs: one entry for each row.
    fn codomain(&self) -> Space<Self::Vector>;

    /// A·v for each v of `block`, in order.
    fn forward(&mut self, block: &[Self::Vector]) -> Result<Vec<Self::Vector>, BoxError>;

    /// Aᵀ·u for each u of `block`, in order.
    fn backward(&mut self, block: &[Self::Vector]) -> Result<Vec<Self::Vector>, BoxError>;
}

impl<O: SymmetricOperator + ?Sized> SymmetricOperator for &mut O {
    type Vector = O::Vector;

    fn space(&self) -> Space<O::Vector> {
        O::space(self)
    }

    fn apply(&mut self, block: &[O::Vector]) -> Result<Vec<O::Vector>, BoxError> {
        O::apply(self, block)
    }
}

impl<O: RectangularOperator + ?Sized> RectangularOperator for &mut O {
    type Vector = O::Vector;

    fn domain(&self) -> Space<O::Vector> {
        O::domain(self)
    }

    fn codomain(&self) -> Space<O::Vector> {
        O::codomain(self)
    }

    fn forward(&mut self, block: &[O::Vector]) -> Result<Vec<O::Vector>, BoxError> {
        O::forward(self, block)
    }

    fn backward(&mut self, block: &[O::Vector]) -> Result<Vec<O::Vector>, BoxError> {
        O::backward(self, block)
    }
}

impl<T: RealField> SymmetricOperator for &DMatrix<T>
where
    DVector<T>: Vector<Device = ()>,
{
    type Vector = DVector<T>;

    fn space(&self) -> Space<DVector<T>> {
        self.domain()
    }

    fn apply(&mut self, block: &[DVector<T>]) -> Result<Vec<DVector<T>>, BoxError> {
        self.forward(block)
    }
}

impl<T: RealField> RectangularOperator for &DMatrix<T>
where
    DVector<T>: Vector<Device = ()>,
{
    type Vector = DVector<T>;

    fn domain(&self) -> Space<DVector<T>> {
        Space::host(self.ncols())
    }

    fn codomain(&self) -> Space<DVector<T>> {
        Space::host(self.nrows())
    }

    fn forward(&mut self, block: &[DVector<T>]) -> Result<Vec<DVector<T>>, BoxError> {
        multiply_each(block, self.ncols(), |vector| *self * vector)
    }

    fn backward(&mut self, block: &[DVector<T>]) -> Result<Vec<DVector<T>>, BoxError> {
        multiply_each(block, self.nrows(), |vector| self.tr_mul(vector))
    }
}

fn multiply_each<V: Vector>(
    block: &[V],
    dimension: usize,
    multiply: impl Fn(&V) -> V,
) -> Result<Vec<V>, BoxError> {
    for vector in block {
        require_size("the dimension of an input", dimension, vector.dimension())?;
    }
    Ok(block.iter().map(multiply).collect())
}

/// The symmetric operator on `space` whose products `apply` computes.
pub fn from_fn<V: Vector>(
    space: Space<V>,
    apply: impl FnMut(&[V]) -> Result<Vec<V>, BoxError>,
) -> impl SymmetricOperator<Vector = V> {
    Closure { space, apply }
}

/// The operator from `domain` to `codomain` whose products `forward` (A·v) and `backward` (Aᵀ·u) compute.
///
/// Where both need the same mutable state, implement [`RectangularOperator`] instead.
pub fn rectangular_from_fns<V: Vector>(
    domain: Space<V>,
    codomain: Space<V>,
    forward: impl FnMut(&[V]) -> Result<Vec<V>, BoxError>,
    backward: impl FnMut(&[V]) -> Result<Vec<V>, BoxError>,
) -> impl RectangularOperator<Vector = V> {
    Closures {
        forward: Closure { space: domain, apply: forward },
        backward: Closure { space: codomain, apply: backward },
    }
}

struct Closure<V: Vector, F> {
    space: Space<V>,
    apply: F,
}

impl<V: Vector, F: FnMut(&[V]) -> Result<Vec<V>, BoxError>> SymmetricOperator for Closure<V, F> {
    type Vector = V;

    fn space(&self) -> Space<V> {
        self.space.clone()
    }

    fn apply(&mut self, block: &[V]) -> Result<Vec<V>, BoxError> {
        (self.apply)(block)
    }
}

struct Closures<V: Vector, F, T> {
    forward: Closure<V, F>,
    backward: Closure<V, T>,
}

impl<V: Vector, F, T> RectangularOperator for Closures<V, F, T>
where
    F: FnMut(&[V]) -> Result<Vec<V>, BoxError>,
    T: FnMut(&[V]) -> Result<Vec<V>, BoxError>,
{
    type Vector = V;

    fn domain(&self) -> Space<V> {
        self.forward.space()
    }

    fn codomain(&self) -> Space<V> {
        self.backward.space()
    }

    fn forward(&mut self, block: &[V]) -> Result<Vec<V>, BoxError> {
        self.forward.apply(block)
    }

    fn backward(&mut self, block: &[V]) -> Result<Vec<V>, BoxError> {
        self.backward.apply(block)
    }
}
