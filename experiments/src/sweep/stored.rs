//! All that has been measured of a store's runs.
//!
//! What differs in more than its settings must not be averaged, so it gets a name of its own, with an `@`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use lip_training::Settings;

use super::RunSpec;
use super::measured::Measured;
use crate::data::Split;
use crate::progress::say;
use crate::row::Row;
use crate::store::{self, Folder, Record, Spec};
use crate::table::{Table, merged};

/// The characters of a hash that go into a name.
const SHORT: usize = 8;

struct Stored {
    record: Record<RunSpec>,
    measured: Vec<Measured>,
}

/// For each thing, the versions of it that were seen.
#[derive(Default)]
struct Versions(BTreeMap<String, BTreeSet<String>>);

impl Versions {
    fn note(&mut self, (thing, version): (String, String)) {
        self.0.entry(thing).or_default().insert(version);
    }

    /// What tells this version from the others, if there are any.
    fn mark(&self, (thing, version): (String, String)) -> String {
        if self.0[&thing].len() > 1 && !version.is_empty() { format!("@{version}") } else { String::new() }
    }
}

/// The wanted runs, as they were after `epochs` or else at their own length. Unreadable files are named and left out.
pub fn stored_tables(
    out: &Path,
    epochs: Option<usize>,
    wanted: impl Fn(&RunSpec) -> bool,
) -> Result<Vec<Table>> {
    let (mut runs, mut versions, mut names) = (Vec::new(), Versions::default(), BTreeMap::new());
    for folder in store::entries(&out.join(RunSpec::SHELF))?.into_iter().map(Folder::new) {
        let Some(record) = told(Record::read(&folder)).filter(|record| wanted(&record.spec)) else {
            continue;
        };
        let files = store::entries(&folder.measurements())?;
        let measured = files.iter().filter_map(|path| told(store::read_json(path)).flatten()).collect();
        // Data that has moved goes by a place where it still is.
        let (data, name) = (&record.spec.data, record.spec.data.spec.source.to_string());
        if Path::new(&name).exists() || !names.contains_key(&data.sha256) {
            names.insert(data.sha256.clone(), name + if data.spec.unit_range { "@unit-range" } else { "" });
        }
        runs.push(Stored { record, measured });
    }
    let name = |stored: &Stored| &names[&stored.record.spec.data.sha256];
    for stored in &runs {
        versions.note(stored.device());
        versions.note(stored.data(name(stored)));
        stored.measured.iter().for_each(|measured| versions.note(method(name(stored), measured)));
    }
    let mut tables: Vec<_> =
        runs.iter().map(|stored| stored.table(name(stored), epochs, &versions)).collect();
    tables.sort_by_cached_key(|table| (table.architecture.clone(), table.dataset.clone(), table.settings()));
    Ok(merged(tables))
}

impl Stored {
    fn device(&self) -> (String, String) {
        ("device".into(), self.record.maker.device.clone())
    }

    fn data(&self, name: &str) -> (String, String) {
        let data = &self.record.spec.data;
        (format!("{name} {} {}", data.samples, data.spec.noise), data.sha256.chars().take(SHORT).collect())
    }

    fn table(&self, dataset: &str, epochs: Option<usize>, versions: &Versions) -> Table {
        let (record, RunSpec { network, data, training, grown_from, .. }) = (&self.record, &self.record.spec);
        let (blank, epochs) = (Row::blank(network.width, training.seed), epochs.unwrap_or(record.length()));
        let mut rows = Vec::from_iter(record.divergence_within(epochs).map(|epoch| blank.diverged(epoch)));
        for measured in &self.measured {
            let mark = versions.mark(method(dataset, measured));
            rows.extend(
                measured
                    .rows(&blank, |_| true)
                    .into_iter()
                    .map(|row| Row { metric: row.metric + &mark, ..row }),
            );
        }
        rows.sort_by_key(|row| row.epoch);
        let reuse = if grown_from.is_empty() { "" } else { ",reuse" };
        Table {
            network: network.architecture.name().into(),
            architecture: format!("{}{reuse}{}", network.architecture, versions.mark(self.device())),
            dataset: format!("{dataset}{}", versions.mark(self.data(dataset))),
            noise: Some(data.spec.noise),
            loss: training.loss,
            train_count: data.samples,
            training: Some((epochs, Settings { seed: 0, ..*training })),
            rows,
        }
    }
}

/// A measurement has versions by its number of samples, and by the content of a held-out split.
fn method(dataset: &str, Measured { split, sha256, samples, values, .. }: &Measured) -> (String, String) {
    let metric = values.first().map_or("", |(name, _)| name);
    let content =
        matches!(split, Split::Test | Split::Validation).then(|| sha256.chars().take(SHORT).collect());
    let version: Vec<String> =
        content.into_iter().chain(samples.map(|samples| format!("{samples}-samples"))).collect();
    (format!("{dataset} {}", split.qualify(metric)), version.join("-"))
}

fn told<T>(read: Result<T>) -> Option<T> {
    read.inspect_err(|error| say(format_args!("left out: {error:#}"))).ok()
}
