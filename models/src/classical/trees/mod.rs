//! Regression trees with several outputs, and their ensembles. On one-hot targets their criterion is Gini's.

mod ensemble;
mod split;
mod tree;

pub use ensemble::{Boosting, Forest};
pub use split::TreeData;
pub use tree::{Tree, TreeOptions};
