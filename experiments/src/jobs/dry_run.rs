//! `--dry-run`: each run, with the time and the disk that it would take.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{DecimalBytes, HumanDuration};

use super::{Job, Size};
use crate::device::DeviceChoice;
use crate::progress::printable;

/// How long one network is tried.
const TRIAL: Duration = Duration::from_millis(50);

/// The mean time of a call, after one that warms up.
pub fn seconds_each(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    call()?;
    let (start, mut calls) = (Instant::now(), 0.0);
    while start.elapsed() < TRIAL {
        call()?;
        calls += 1.0;
    }
    Ok(start.elapsed().as_secs_f64() / calls)
}

pub fn list<J: Job>(jobs: &[J], device: DeviceChoice) -> Result<()> {
    let (lanes, mut stdout) = (device.lanes()?, std::io::stdout().lock());
    let time = |seconds: f64| {
        HumanDuration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)).to_string()
    };
    // Seconds for a unit of cost. One trial serves the family's runs whose costs are within a factor of four.
    let mut rates = BTreeMap::new();
    let (mut unfinished, mut total, mut longest, mut disk) = (0, 0.0, 0f64, 0u64);
    writeln!(stdout, "{:<32} {:>12} {:>10}  settings", "run", "time left", "disk")?;
    for job in jobs {
        let Size { family, round_cost, bytes } = job.size();
        let left = match job.cost_left() {
            None => "done".into(),
            Some(cost) => {
                let rate = match rates.entry((family, round_cost.max(1).ilog(4))) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        *new.insert(job.time_round(lanes.first())? / round_cost.max(1) as f64)
                    }
                };
                let seconds = rate * cost as f64;
                (unfinished, total, longest) = (unfinished + 1, total + seconds, longest.max(seconds));
                time(seconds)
            }
        };
        disk = disk.saturating_add(bytes);
        let (name, bytes) = (job.folder().name(), DecimalBytes(bytes).to_string());
        writeln!(stdout, "{name:<32} {left:>12} {bytes:>10}  {}", printable(&job.describe()))?;
    }
    let lane = if device == DeviceChoice::Cpu { "core" } else { "stream" };
    writeln!(
        stdout,
        "{unfinished} of {} runs are left: about {} on one {lane}, the longest {}, or {} on the {} here. All take {}.",
        jobs.len(),
        time(total),
        time(longest),
        time(total / lanes.count() as f64),
        lanes.count(),
        DecimalBytes(disk)
    )?;
    Ok(())
}
