//! `--slurm`: a job array with a task for each unfinished run, and a job that draws once they are over.
//!
//! Every job repeats the submitting command, and learns its part from the environment.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::device::DeviceChoice;
use crate::store;

const FOLDER: &str = "LIP_SLURM_FOLDER";
const STAGE: &str = "LIP_SLURM_STAGE";
const RUN: &str = "LIP_SLURM_RUN";
const STUDY: &str = "study.toml";
const RUNS: &str = "runs.txt";
/// A job that still has not finished is taken to make no progress within its time limit.
const MOST_REQUEUES: usize = 200;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "slurm_options")]
#[command(next_help_heading = "Slurm")]
pub struct Options {
    /// Submit the unfinished runs as a job array, and a job that then draws
    #[arg(long)]
    pub slurm: bool,
    /// The partition of all jobs
    #[arg(long, requires = "slurm")]
    partition: Option<String>,
    /// The GPUs of each run, as in 1 or h100:1 [default: 1 with --device cuda]
    #[arg(long, requires = "slurm")]
    gpus: Option<String>,
    /// The cores of each run
    #[arg(long, alias = "cpus-per-task", requires = "slurm")]
    cpus: Option<std::num::NonZeroU16>,
    /// The time limit of each job, as in 4:00:00. A run that reaches it is requeued, and goes on
    #[arg(long, alias = "time-limit", requires = "slurm")]
    time: Option<String>,
    /// Any other option of sbatch, as in --sbatch=--mem=8G. It may be repeated
    #[arg(long, requires = "slurm", allow_hyphen_values = true, value_name = "OPTION")]
    sbatch: Vec<OsString>,
}

/// The part of one job.
pub struct Assignment {
    folder: PathBuf,
    pub stage: usize,
    /// The name of the run's folder, or `None` for the job that draws.
    pub run: Option<String>,
}

impl Assignment {
    pub fn of_this_process() -> Result<Option<Self>> {
        let Some(folder) = std::env::var_os(FOLDER) else { return Ok(None) };
        let stage = std::env::var(STAGE).context(STAGE)?.parse().context(STAGE)?;
        Ok(Some(Self { folder: folder.into(), stage, run: std::env::var(RUN).ok() }))
    }

    pub fn study(&self) -> Result<String> {
        let path = self.folder.join(STUDY);
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

pub struct Submission<'a> {
    pub out: &'a Path,
    pub study: Option<&'a str>,
    pub stage: usize,
    pub runs: Vec<String>,
    pub device: DeviceChoice,
}

impl Submission<'_> {
    pub fn submit(&self, options: &Options) -> Result<()> {
        let longest = longest_array(&output(Command::new("scontrol").args(["show", "config"]))?)?;
        let parent = std::path::absolute(self.out.join("slurm"))?;
        // Slurm reads the whole path of a log as a pattern. A % can be escaped there, and a backslash cannot.
        let is_text = parent.to_str().is_some_and(|path| !path.contains('\\'));
        ensure!(
            is_text,
            "Slurm cannot write logs to {}: choose an --out in UTF-8, without a backslash",
            parent.display()
        );
        let name = self.unused_name(&parent)?;
        let folder = new_folder(&parent)?;
        let log = |name| format!("--output={}/{name}.log", folder.to_string_lossy().replace('%', "%%"));
        store::write(&folder.join(RUNS), (self.runs.join("\n") + "\n").as_bytes())?;
        self.study.map(|text| store::write(&folder.join(STUDY), text.as_bytes())).transpose()?;
        store::write(&folder.join("job.sh"), &self.script(&folder)?)?;

        // Options go on the command line, where no value can be read as anything else.
        let sbatch = |own: &[String], first_line: Option<usize>| {
            let given = [("partition", &options.partition), ("time", &options.time)];
            let given =
                given.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
            let mut command = Command::new("sbatch");
            command.current_dir(&folder).args([
                "--parsable",
                "--requeue",
                "--open-mode=append",
                "--signal=B:USR1@20",
            ]);
            command
                .args(own)
                .args(given)
                .args(&options.sbatch)
                .arg("job.sh")
                .args(first_line.map(|line| line.to_string()));
            let line = output(&mut command)
                .context("cannot submit everything to Slurm (any jobs that are listed above stay queued)")?;
            // On a federation, the cluster's name follows the number.
            anyhow::Ok(line.trim().split(';').next().unwrap_or_default().to_owned())
        };
        let gpus = options.gpus.as_deref().or((self.device != DeviceChoice::Cpu).then_some("1"));
        let (mut stdout, mut arrays) = (std::io::stdout(), Vec::new());
        for (index, runs) in self.runs.chunks(longest).enumerate() {
            let mut own =
                vec![format!("--job-name={name}"), log("%A_%a"), format!("--array=0-{}", runs.len() - 1)];
            own.extend(gpus.map(|gpus| format!("--gpus={gpus}")));
            own.extend(options.cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
            let id = sbatch(&own, Some(1 + index * longest))?;
            writeln!(stdout, "job array {id} has {} runs", runs.len())?;
            arrays.push(id);
        }
        let after = format!("--dependency=afterany:{}", arrays.join(":"));
        let id = sbatch(&["--job-name=lip-draw".into(), log("draw-%j"), after], None)?;
        Ok(writeln!(stdout, "job {id} draws when they are over\nthe logs are in {}", folder.display())?)
    }

    /// The name of its arrays, which is that of no other command, study or store. None in the queue may have it.
    fn unused_name(&self, store: &Path) -> Result<String> {
        let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
        // The figures' binaries differ only in their names.
        let program = store::file_name(&std::env::current_exe()?);
        let name = format!("lip-{}", store::key(&(program, arguments, store, self.study, self.stage))?);
        let queued =
            output(Command::new("squeue").args(["--all", "--noheader", "--format=%F", "--name", &name]))?;
        match queued.split_whitespace().next() {
            Some(id) => {
                bail!("this command's runs are still queued, as job array {id}: wait for it, or scancel it")
            }
            None => Ok(name),
        }
    }

    fn script(&self, folder: &Path) -> Result<Vec<u8>> {
        let command: Vec<OsString> =
            [std::env::current_exe()?.into()].into_iter().chain(std::env::args_os().skip(1)).collect();
        let quoted =
            |words: &[OsString]| shlex::bytes::try_join(words.iter().map(|word| word.as_encoded_bytes()));
        let stage = self.stage;
        let middle = format!(
            r#" || exit
export {FOLDER} {STAGE}={stage} RAYON_NUM_THREADS="${{SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}}"
# A task is given the line of its array's first run. The job that draws is given nothing.
if [ $# -gt 0 ]; then
    {RUN}=$(sed -n "$(($1 + SLURM_ARRAY_TASK_ID))p" "${FOLDER}/{RUNS}")
    export {RUN}
fi
# Slurm sends this signal shortly before the time limit. Without cgroups, it would lose track of a child that outlived us.
trap 'kill $!; [ "${{SLURM_RESTART_COUNT:-0}}" -lt {MOST_REQUEUES} ] && scontrol requeue "$SLURM_JOB_ID"' USR1
"#
        );
        let parts: [&[u8]; 7] = [
            &format!("#!/bin/sh\n{FOLDER}=").into_bytes(),
            &quoted(&[folder.into()])?,
            b"\ncd ",
            &quoted(&[std::env::current_dir()?.into()])?,
            middle.as_bytes(),
            &quoted(&command)?,
            b" &\nwait $!\n",
        ];
        Ok(parts.concat())
    }
}

/// The first of `parent/1`, `parent/2`, … that is not there yet.
fn new_folder(parent: &Path) -> Result<PathBuf> {
    store::make_folder(parent)?;
    let mut number = 0;
    loop {
        number += 1;
        let folder = parent.join(number.to_string());
        match std::fs::create_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => {
                return made.with_context(|| format!("cannot make {}", folder.display())).map(|()| folder);
            }
        }
    }
}

/// The most tasks in one array, from the output of `scontrol show config`.
fn longest_array(configuration: &str) -> Result<usize> {
    let number = |key: &str| {
        let (_, rest) = configuration.split_once(key)?;
        rest.trim_start_matches([' ', '=']).split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    let size = number("MaxArraySize").context("`scontrol show config` gives no MaxArraySize")?;
    let longest = size.min(number("max_array_tasks").unwrap_or(size));
    ensure!(longest > 0, "this cluster allows no job arrays");
    Ok(longest)
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let done = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(done.status.success(), "{program} says: {}", String::from_utf8_lossy(&done.stderr).trim());
    Ok(String::from_utf8_lossy(&done.stdout).into())
}

#[cfg(test)]
mod tests {
    use super::longest_array;

    #[test]
    fn an_array_is_within_both_limits() {
        let size = "MaxArraySize            = 1001\nMaxJobCount = 10000\n";
        assert_eq!(longest_array(size).unwrap(), 1001);
        assert_eq!(
            longest_array(&format!("{size}SchedulerParameters = bf_continue,max_array_tasks=50,defer"))
                .unwrap(),
            50
        );
        assert!(longest_array("MaxArraySize = 0").is_err() && longest_array("").is_err());
    }
}
