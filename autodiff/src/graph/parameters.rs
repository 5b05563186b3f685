//! Named views of the flat parameter vector.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::Graph;
use crate::{Error, Result, Tensor, VarBuilder};

/// One tensor within the flat vector.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameter {
    /// PyTorch's name, such as `layer1.conv.weight`. Parameters of one name are rows of one tensor.
    pub name: String,
    /// PyTorch's shape.
    pub dims: Vec<usize>,
    /// Where it lies in the flat vector.
    pub range: Range<usize>,
}

impl Graph {
    /// The parameters, in the order of the flat vector.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The length of the flat vector.
    pub fn parameter_count(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.range.end)
    }

    /// Joins named tensors into a flat vector. The names and shapes must be exactly the graph's.
    pub fn flatten(&self, named: &HashMap<String, Tensor>) -> Result<Tensor> {
        let flat = self.join(|name, dims| {
            let tensor = named.get(name).ok_or_else(|| Error::MissingParameter(name.into()))?;
            Error::check_dimensions(name, dims, tensor.dims())?;
            Ok(tensor.clone())
        })?;
        let unknown = named.keys().filter(|&name| self.parameters.iter().all(|known| known.name != *name));
        unknown.min().map_or(Ok(flat), |name| Err(Error::UnknownParameter(name.clone())))
    }

    /// Reads the graph's parameters from a candle `VarBuilder` into a flat vector.
    pub fn flatten_from(&self, source: &VarBuilder) -> Result<Tensor> {
        self.join(|name, dims| Ok(source.get(dims, name)?))
    }

    /// Splits a flat vector (parameters, a gradient or a direction) into named tensors.
    pub fn unflatten(&self, flat: &Tensor) -> Result<HashMap<String, Tensor>> {
        self.check_flat("the flat vector", flat)?;
        let named = self.stacks().into_iter().map(|(name, stack)| {
            let pieces = stack.iter().map(|piece| flat.narrow(0, piece.range.start, piece.range.len()));
            let joined = Tensor::cat(&pieces.collect::<Result<Vec<_>, _>>()?, 0)?;
            Ok((name.into(), joined.reshape(stacked_dims(&stack))?))
        });
        named.collect()
    }

    /// Checks that `flat` is a vector in this graph's parameter space. The error calls it `what`.
    pub fn check_flat(&self, what: &str, flat: &Tensor) -> Result<()> {
        Error::check_dimensions(what, &[self.parameter_count()], flat.dims())
    }

    pub(super) fn check_stacks(&self) -> Result<()> {
        self.stacks().iter().try_for_each(|(name, stack)| {
            stack
                .iter()
                .try_for_each(|piece| Error::check_dimensions(name, &stack[0].dims[1..], &piece.dims[1..]))
        })
    }

    /// The parameters that make up each named tensor.
    fn stacks(&self) -> BTreeMap<&str, Vec<&Parameter>> {
        let mut stacks: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.parameters.iter().for_each(|piece| stacks.entry(piece.name.as_str()).or_default().push(piece));
        stacks
    }

    fn join(&self, find: impl Fn(&str, &[usize]) -> Result<Tensor>) -> Result<Tensor> {
        let stacks = self.stacks();
        let pieces = self.parameters.iter().map(|piece| {
            let stack = &stacks[piece.name.as_str()];
            let earlier = stack.iter().take_while(|other| other.range != piece.range);
            let whole = find(&piece.name, &stacked_dims(stack))?.detach().flatten_all()?;
            Ok(whole.narrow(0, earlier.map(|other| other.range.len()).sum(), piece.range.len())?)
        });
        Ok(Tensor::cat(&pieces.collect::<Result<Vec<_>>>()?, 0)?)
    }
}

fn stacked_dims(stack: &[&Parameter]) -> Vec<usize> {
    let mut dims = stack[0].dims.clone();
    dims[0] = stack.iter().map(|piece| piece.dims[0]).sum();
    dims
}
