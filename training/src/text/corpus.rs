//! Parallel text, and its splits.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::files;
use crate::order::{shuffled, subset};
use crate::{Error, Result};

/// One source sentence in this many is held out, where the files have no test split, up to `MOST_HELD_OUT`.
const HELD_OUT_ONE_IN: usize = 10;
const MOST_HELD_OUT: usize = 2000;

/// A sentence and its translation.
pub type Pair = [String; 2];

/// Parallel text in its splits.
#[derive(Clone, Debug, PartialEq)]
pub struct Corpus {
    /// What training sees.
    pub train: Vec<Pair>,
    /// What it does not.
    pub test: Vec<Pair>,
}

impl Corpus {
    /// Reads a file with a sentence, a tab and its translation on each line. Further columns are ignored, but
    /// a file that has them and whose first column is all numbers is refused.
    ///
    /// A tenth of the distinct source sentences, but at most 2,000, are held out with all of their translations.
    /// `train_size` keeps that many of the other pairs, drawn by a fixed seed. Smaller draws lie within larger ones.
    pub fn read_tab_separated(path: impl AsRef<Path>, train_size: Option<usize>) -> Result<Self> {
        Self::hold_out(path.as_ref(), files::tab_separated(path.as_ref())?, train_size)
    }

    /// Reads `train.SOURCE` and `train.TARGET` in a folder, with one sentence on each line, as fairseq's scripts
    /// leave them. The test split is `test.*` or else `valid.*`; without either, some sentences are held out.
    ///
    /// The `@@ ` marks of an earlier byte-pair encoding and Moses' escapes are undone. With a test split, only the
    /// `train_size` pairs that are drawn stay in memory.
    pub fn read_aligned(
        folder: impl AsRef<Path>,
        languages: [&str; 2],
        train_size: Option<usize>,
    ) -> Result<Self> {
        let folder = folder.as_ref();
        let paths = |split: &str| languages.map(|language| folder.join(format!("{split}.{language}")));
        match ["test", "valid"].map(paths).into_iter().find(|paths| paths.iter().any(|path| path.exists())) {
            Some(test) => Ok(Self {
                train: files::aligned(&paths("train"), train_size)?,
                test: files::aligned(&test, None)?,
            }),
            None => Self::hold_out(folder, files::aligned(&paths("train"), None)?, train_size),
        }
    }

    /// Splits by source sentence, since one that had a translation on each side would leak.
    fn hold_out(path: &Path, pairs: Vec<Pair>, train_size: Option<usize>) -> Result<Self> {
        let sources: Vec<&String> =
            pairs.iter().map(|[source, _]| source).collect::<BTreeSet<_>>().into_iter().collect();
        if sources.len() < 2 {
            return Err(Error::file(path, "it needs two different sentences, so that one can be held out"));
        }
        let count = sources.len().div_ceil(HELD_OUT_ONE_IN).min(MOST_HELD_OUT);
        let drawn = shuffled(sources.len(), 0, "held-out sentences").into_iter().take(count);
        let held_out: HashSet<String> = drawn.map(|at| sources[at].clone()).collect();
        let (test, mut train): (_, Vec<_>) =
            pairs.into_iter().partition(|[source, _]| held_out.contains(source));
        if let Some(count) = train_size {
            train = subset(train.len(), count)?.into_iter().map(|pair| train[pair].clone()).collect();
        }
        Ok(Self { train, test })
    }
}
