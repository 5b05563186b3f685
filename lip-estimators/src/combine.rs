//! Operators made of other operators.

use crate::error::{BoxError, Result, require_size};
use crate::operator::{RectangularOperator, SymmetricOperator};
use crate::vector::{Space, Vector};

/// `Sum(a, b)` is A + B.
///
/// Where the terms nearly cancel, their rounding errors do not. Declare the precision that is left
/// with [`Space::with_epsilon`] on either term, or the noise will be reported as asymmetry.
#[derive(Clone, Copy, Debug)]
pub struct Sum<A, B>(pub A, pub B);

/// `Scaled(factor, a)` is factor · A.
#[derive(Clone, Copy, Debug)]
pub struct Scaled<A>(pub f64, pub A);

/// `Shifted(a, shift)` is A + shift · I.
#[derive(Clone, Copy, Debug)]
pub struct Shifted<A>(pub A, pub f64);

/// `Transposed(a)` is Aᵀ.
#[derive(Clone, Copy, Debug)]
pub struct Transposed<A>(pub A);

fn add_blocks<V: Vector>(mut sums: Vec<V>, factor: f64, terms: &[V]) -> Result<Vec<V>, BoxError> {
    require_size("the number of products", terms.len(), sums.len())?;
    for (sum, term) in sums.iter_mut().zip(terms) {
        sum.add_scaled(factor, term)?;
    }
    Ok(sums)
}

fn scale_block<V: Vector>(factor: f64, block: Vec<V>) -> Result<Vec<V>, BoxError> {
    block.into_iter().map(|vector| vector.scaled(factor)).collect()
}

impl<A: SymmetricOperator, B: SymmetricOperator<Vector = A::Vector>> SymmetricOperator for Sum<A, B> {
    type Vector = A::Vector;

    fn space(&self) -> Space<A::Vector> {
        self.0.space().with_epsilon(self.1.space().epsilon)
    }

    fn apply(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        require_same(&self.0.space(), &self.1.space())?;
        add_blocks(self.0.apply(block)?, 1.0, &self.1.apply(block)?)
    }
}

impl<A: RectangularOperator, B: RectangularOperator<Vector = A::Vector>> RectangularOperator for Sum<A, B> {
    type Vector = A::Vector;

    fn domain(&self) -> Space<A::Vector> {
        self.0.domain().with_epsilon(self.1.domain().epsilon)
    }

    fn codomain(&self) -> Space<A::Vector> {
        self.0.codomain().with_epsilon(self.1.codomain().epsilon)
    }

    fn forward(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        require_same(&self.0.domain(), &self.1.domain())?;
        add_blocks(self.0.forward(block)?, 1.0, &self.1.forward(block)?)
    }

    fn backward(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        require_same(&self.0.codomain(), &self.1.codomain())?;
        add_blocks(self.0.backward(block)?, 1.0, &self.1.backward(block)?)
    }
}

fn require_same<V: Vector>(first: &Space<V>, second: &Space<V>) -> Result<()> {
    require_size("the dimension of the second term", first.dimension, second.dimension)
}

impl<A: SymmetricOperator> SymmetricOperator for Scaled<A> {
    type Vector = A::Vector;

    fn space(&self) -> Space<A::Vector> {
        self.1.space()
    }

    fn apply(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        scale_block(self.0, self.1.apply(block)?)
    }
}

impl<A: RectangularOperator> RectangularOperator for Scaled<A> {
    type Vector = A::Vector;

    fn domain(&self) -> Space<A::Vector> {
        self.1.domain()
    }

    fn codomain(&self) -> Space<A::Vector> {
        self.1.codomain()
    }

    fn forward(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        scale_block(self.0, self.1.forward(block)?)
    }

    fn backward(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        scale_block(self.0, self.1.backward(block)?)
    }
}

impl<A: SymmetricOperator> SymmetricOperator for Shifted<A> {
    type Vector = A::Vector;

    fn space(&self) -> Space<A::Vector> {
        self.0.space()
    }

    fn apply(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        add_blocks(self.0.apply(block)?, self.1, block)
    }
}

impl<A: RectangularOperator> RectangularOperator for Transposed<A> {
    type Vector = A::Vector;

    fn domain(&self) -> Space<A::Vector> {
        self.0.codomain()
    }

    fn codomain(&self) -> Space<A::Vector> {
        self.0.domain()
    }

    fn forward(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        self.0.backward(block)
    }

    fn backward(&mut self, block: &[A::Vector]) -> Result<Vec<A::Vector>, BoxError> {
        self.0.forward(block)
    }
}
