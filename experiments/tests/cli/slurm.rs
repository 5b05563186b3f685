//! Submitting to stand-ins for Slurm's commands. `scripts/check_slurm` tries the real ones.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use crate::support::*;

const STUDY: &str =
    "networks = 'mlp'\ndatasets = 'fashion-small'\ntrain_sizes = 40\nwidths = '1-2'\nepochs = 3";

/// The file `queue` has the arguments of each job, and a job's number is its line.
const COMMANDS: [(&str, &str); 3] = [
    ("scontrol", "echo MaxArraySize = 1001"),
    ("sbatch", r#"echo "$@" >>"$QUEUE"; grep -c '' "$QUEUE""#),
    ("squeue", r#"for name; do :; done; grep -n -e "--job-name=$name " "$QUEUE" | cut -d: -f1"#),
];

fn submit(desk: &Desk) -> Output {
    let path = format!("{}:{}", desk.path().join("bin").display(), std::env::var("PATH").unwrap());
    let mut command = desk.command("lip sweep study.toml --slurm");
    command.env("PATH", path).env("QUEUE", desk.path().join("queue")).output().unwrap()
}

#[test]
fn a_study_is_queued_once_and_its_jobs_give_the_local_results() {
    let desk = Desk::new();
    for (name, body) in COMMANDS {
        desk.write(&format!("bin/{name}"), format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(desk.path().join("bin").join(name), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    desk.write("queue", "");
    desk.write("study.toml", STUDY);
    assert!(String::from_utf8_lossy(&submit(&desk).stdout).starts_with("job array 1 has 2 runs"));
    let again = submit(&desk);
    assert!(String::from_utf8_lossy(&again.stderr).contains("still queued, as job array 1"), "{again:?}");
    assert!(again.status.code() == Some(1) && desk.text("queue").lines().count() == 2);
    desk.run("lip sweep study.toml --out local");

    // Another study is queued beside it, and the first one's jobs keep to their own.
    desk.write("study.toml", STUDY.replace("1-2", "3"));
    assert!(submit(&desk).status.success() && desk.text("queue").lines().count() == 4);
    for (task, first_line) in [("0", Some("1")), ("1", Some("1")), ("", None)] {
        assert!(!desk.path().join("results/figures").exists());
        let mut job = Command::new("sh");
        job.arg(desk.path().join("results/slurm/1/job.sh")).args(first_line);
        let output = job.env("SLURM_ARRAY_TASK_ID", task).env("SLURM_CPUS_ON_NODE", "1").output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(desk.read("results/figures/study.csv") == desk.read("local/figures/study.csv"));
}
