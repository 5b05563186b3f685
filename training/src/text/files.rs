//! Reading sentence pairs from files, as spreadsheets and other tools save them.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use tokenizers::NormalizedString;

use super::Pair;
use crate::order::subset;
use crate::{Error, Result};

const MOST_BYTES: u64 = 1 << 34;
const MOST_IN_LINE: usize = 1 << 20;
/// What fairseq's and Moses' scripts write, and what it stands for.
const ESCAPES: [(&str, &str); 10] = [
    ("@@ ", ""),
    (" @-@ ", "-"),
    ("&apos;", "'"),
    ("&quot;", "\""),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&#91;", "["),
    ("&#93;", "]"),
    ("&#124;", "|"),
    ("&amp;", "&"),
];

/// The first two columns of each line.
pub(super) fn tab_separated(path: &Path) -> Result<Vec<Pair>> {
    let (mut pairs, mut is_numbered) = (Vec::new(), true);
    for (line, number) in lines(path)?.zip(1..) {
        let line = line?;
        if quotes_a_tab(&line) {
            return Err(Error::file(path, format!("line {number} has a tab within quotes: make it a space")));
        }
        let mut columns = line.split('\t').map(unquoted);
        let pair = match columns.next().zip(columns.next()) {
            Some(pair) => tidy(pair.into()),
            None if line.trim().is_empty() => None,
            None => return Err(Error::file(path, format!("line {number} has no tab"))),
        };
        // The first line may be a heading.
        if let Some([first, _]) = pair.as_ref().filter(|_| number > 1) {
            is_numbered &= first.parse::<u64>().is_ok() && columns.any(|column| !column.trim().is_empty());
        }
        pairs.extend(pair);
    }
    if is_numbered && pairs.len() > 1 {
        let reason =
            "its first column seems to number the lines: keep only the sentences and their translations";
        return Err(Error::file(path, reason));
    }
    Ok(pairs)
}

/// The lines of two files side by side: all of them, or a seeded draw of `count`.
pub(super) fn aligned(paths: &[PathBuf; 2], count: Option<usize>) -> Result<Vec<Pair>> {
    let drawn = count.map(|count| subset(each_aligned(paths, |_, _| {})?, count)).transpose()?;
    let mut pairs = Vec::new();
    each_aligned(paths, |index, pair| {
        if drawn.as_ref().is_none_or(|drawn| drawn.binary_search(&index).is_ok()) {
            pairs.extend(tidy(
                pair.map(|line| ESCAPES.iter().fold(line, |line, (from, to)| line.replace(from, to))),
            ));
        }
    })?;
    if pairs.is_empty() { Err(Error::file(&paths[0], "it holds no pair of sentences")) } else { Ok(pairs) }
}

/// Hands over each pair of lines that are not blank, with its number from 0, and counts them.
fn each_aligned(paths: &[PathBuf; 2], mut take: impl FnMut(usize, Pair)) -> Result<usize> {
    let (mut files, mut count) = ([lines(&paths[0])?, lines(&paths[1])?], 0);
    for read in 0usize.. {
        let pair = [files[0].next().transpose()?, files[1].next().transpose()?];
        let has_words = pair.each_ref().map(|line| line.as_ref().is_some_and(|line| !line.trim().is_empty()));
        match pair {
            [None, None] => break,
            [Some(source), Some(target)] if has_words == [true; 2] => {
                take(count, [source, target]);
                count += 1;
            }
            [None, _] | [_, None] if has_words != [false; 2] => {
                let [short, long] = if has_words[1] { [0, 1] } else { [1, 0] };
                let reason = format!("it has no line {}, but {} has one", read + 1, paths[long].display());
                return Err(Error::file(&paths[short], reason));
            }
            _ => {}
        }
    }
    Ok(count)
}

fn lines(path: &Path) -> Result<impl Iterator<Item = Result<String>>> {
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    if file.metadata().is_ok_and(|about| about.len() > MOST_BYTES) {
        return Err(Error::file(path, format!("it has over {MOST_BYTES} bytes")));
    }
    let mut file = BufReader::new(file);
    let next = move || {
        let mut line = Vec::new();
        let read = file.by_ref().take(MOST_IN_LINE as u64 + 1).read_until(b'\n', &mut line);
        read.map(|count| (count > 0).then_some(line)).transpose()
    };
    Ok(std::iter::from_fn(next).zip(1..).map(move |(line, number): (_, usize)| {
        let fault = |cause: &dyn Display| {
            Error::file(
                path,
                format!("line {number}: {cause}. It must be UTF-8 text, with LF or CRLF line ends"),
            )
        };
        let line = line.map_err(|error| fault(&error))?;
        if line.len() > MOST_IN_LINE {
            return Err(fault(&format!("it is past the limit of {MOST_IN_LINE} bytes")));
        }
        let line = str::from_utf8(&line).map_err(|error| fault(&error))?.trim_end_matches(['\r', '\n']);
        if line.trim().contains(['\r', '\0']) {
            return Err(fault(&"it holds a carriage return or a NUL"));
        }
        Ok(line.trim_start_matches('\u{feff}').into())
    }))
}

/// Whether a spreadsheet's quotes open in one of the two sentences and close in the next column.
fn quotes_a_tab(line: &str) -> bool {
    let columns = Vec::from_iter(line.split('\t').take(3).map(str::trim));
    let is_half = |column: &&str| column.matches('"').count() % 2 == 1;
    let is_split =
        |pair: &[&str]| pair[0].starts_with('"') && pair[1].ends_with('"') && pair.iter().all(is_half);
    columns.len() == 3 && columns.windows(2).any(is_split)
}

/// Undoes a spreadsheet's quoting, in which every inner quote is doubled.
fn unquoted(field: &str) -> String {
    let inner = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner
        .filter(|inner| !inner.replace("\"\"", "").contains('"'))
        .map_or(field.into(), |inner| inner.replace("\"\"", "\""))
}

/// The pair with single spaces between its words and its accents composed, if both sides have any.
fn tidy(pair: Pair) -> Option<Pair> {
    let pair = pair.map(|sentence| sentence.split_whitespace().collect::<Vec<_>>().join(" "));
    let pair = pair.map(|sentence| NormalizedString::from(sentence).nfc().get().to_owned());
    pair.iter().all(|sentence| !sentence.is_empty()).then_some(pair)
}
