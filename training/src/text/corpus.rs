//! Reading parallel text.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::data::{shuffled, subset};
use crate::{Error, Result};

/// One source sentence in this many is held out, where the files have no test split, up to `MOST_HELD_OUT`.
const HELD_OUT_ONE_IN: usize = 10;
const MOST_HELD_OUT: usize = 2000;
const MOST_BYTES: u64 = 1 << 34;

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
    /// Reads a file with a sentence, a tab and its translation on each line. Further columns are ignored.
    ///
    /// A tenth of the distinct source sentences, but at most 2,000, are held out with all of their translations.
    pub fn read_tab_separated(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut pairs) = (path.as_ref(), Vec::new());
        for (index, line) in read_lines(path)?.iter().enumerate().filter(|(_, line)| !line.trim().is_empty())
        {
            let mut columns = line.split('\t').map(unquoted);
            let pair = columns.next().zip(columns.next());
            pairs.push(
                pair.ok_or_else(|| Error::file(path, format!("line {} has no tab", index + 1)))?.into(),
            );
        }
        Self::hold_out(path, usable(path, pairs)?)
    }

    /// Reads `train.SOURCE` and `train.TARGET` in a folder, with one sentence on each line, as fairseq's scripts
    /// leave them. The test split is `test.*` or else `valid.*`; without either, some sentences are held out.
    ///
    /// The `@@ ` marks of an earlier byte-pair encoding are removed.
    pub fn read_aligned(folder: impl AsRef<Path>, languages: [&str; 2]) -> Result<Self> {
        let folder = folder.as_ref();
        let paths = |split: &str| languages.map(|language| folder.join(format!("{split}.{language}")));
        let train = read_aligned_files(paths("train"))?;
        match ["test", "valid"].map(paths).into_iter().find(|paths| paths.iter().any(|path| path.exists())) {
            Some(test) => Ok(Self { train, test: read_aligned_files(test)? }),
            None => Self::hold_out(folder, train),
        }
    }

    /// Keeps `count` training pairs, drawn by a fixed seed. Smaller draws lie within larger ones.
    pub fn with_train_size(&self, count: usize) -> Result<Self> {
        let train =
            subset(self.train.len(), count)?.into_iter().map(|pair| self.train[pair].clone()).collect();
        Ok(Self { train, test: self.test.clone() })
    }

    /// Splits by source sentence, since one that had a translation on each side would leak.
    fn hold_out(path: &Path, pairs: Vec<Pair>) -> Result<Self> {
        let sources: Vec<&String> =
            pairs.iter().map(|[source, _]| source).collect::<BTreeSet<_>>().into_iter().collect();
        if sources.len() < 2 {
            return Err(Error::file(path, "it needs two different sentences, so that one can be held out"));
        }
        let count = sources.len().div_ceil(HELD_OUT_ONE_IN).min(MOST_HELD_OUT);
        let drawn = shuffled(sources.len(), 0, "held-out sentences").into_iter().take(count);
        let held_out: HashSet<String> = drawn.map(|at| sources[at].clone()).collect();
        let (test, train) = pairs.into_iter().partition(|[source, _]| held_out.contains(source));
        Ok(Self { train, test })
    }
}

fn read_aligned_files([source, target]: [PathBuf; 2]) -> Result<Vec<Pair>> {
    let (sources, targets) = (read_lines(&source)?, read_lines(&target)?);
    if sources.len() != targets.len() {
        let reason =
            format!("it has {} lines, but {} has {}", targets.len(), source.display(), sources.len());
        return Err(Error::file(&target, reason));
    }
    let pairs =
        sources.into_iter().zip(targets).map(|pair| Pair::from(pair).map(|line| line.replace("@@ ", "")));
    usable(&source, pairs.collect())
}

/// The lines up to the last one that is not blank.
fn read_lines(path: &Path) -> Result<Vec<String>> {
    if path.metadata().map_err(|error| Error::file(path, error))?.len() > MOST_BYTES {
        return Err(Error::file(path, format!("it has over {MOST_BYTES} bytes")));
    }
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::file(path, format!("{error}; it must be plain UTF-8 text")))?;
    let mut lines: Vec<String> = text.trim_start_matches('\u{feff}').lines().map(Into::into).collect();
    if let Some(index) = lines.iter().position(|line| line.trim().contains(['\r', '\0'])) {
        let reason = format!(
            "line {} holds a carriage return or a NUL: save it as UTF-8 with LF or CRLF line ends",
            index + 1
        );
        return Err(Error::file(path, reason));
    }
    lines.truncate(lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1));
    Ok(lines)
}

/// Undoes a spreadsheet's quoting, in which every inner quote is doubled.
fn unquoted(field: &str) -> String {
    let inner = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner
        .filter(|inner| !inner.replace("\"\"", "").contains('"'))
        .map_or(field.into(), |inner| inner.replace("\"\"", "\""))
}

/// The pairs that have words on both sides, with single spaces between them.
fn usable(path: &Path, pairs: Vec<Pair>) -> Result<Vec<Pair>> {
    let tidy = |pair: Pair| pair.map(|sentence| sentence.split_whitespace().collect::<Vec<_>>().join(" "));
    let pairs: Vec<Pair> =
        pairs.into_iter().map(tidy).filter(|pair| !pair.contains(&String::new())).collect();
    if pairs.is_empty() { Err(Error::file(path, "it holds no pair of sentences")) } else { Ok(pairs) }
}
