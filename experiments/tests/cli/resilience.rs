//! Kills, full disks, damaged files and rival processes must all end in the files of an undisturbed run.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rand::RngExt;

use crate::support::*;

const STUDY: &str = "
networks = 'convnet,init=he'
datasets = 'fashion-small'
train_sizes = 48
batch_sizes = 16
widths = '1-4'
noise = 0.2
metrics = ['distance', 'loss_jacobian']
metrics_along = 'lipschitz'
checkpoints_per_decade = 2
";

fn train(epochs: usize, out: &str) -> String {
    let protocol =
        "--data fashion-small --train-size 64 --batch-size 16 --noise 0.2 --augment --weight-decay 0.001";
    format!("lip train --network convnet:2,init=he {protocol} --epochs {epochs} --out {out}")
}

fn desk_with_study(epochs: usize) -> Desk {
    let desk = Desk::new();
    desk.write("study.toml", format!("{STUDY}epochs = {epochs}"));
    desk
}

#[track_caller]
fn assert_same_files(desk: &Desk, found: &str, expected: &str) {
    let mut files = desk.files(found);
    files.retain(|file| !file.contains("set-aside-"));
    assert_eq!(files, desk.files(expected));
    for file in files {
        assert!(desk.read(&format!("{found}/{file}")) == desk.read(&format!("{expected}/{file}")), "{file}");
    }
}

fn start(desk: &Desk, line: &str) -> Child {
    desk.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The standard error of a command that must succeed.
#[track_caller]
fn log(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    log
}

/// Starts a command again and again, and stops it by Ctrl-C's signal, SIGTERM and SIGKILL in turn.
#[cfg(unix)]
fn kill_at_random(desk: &Desk, kills: usize, line: &str) {
    use std::os::unix::process::ExitStatusExt;
    let mut stream = lip_autodiff::random::stream(0, "kills", 0);
    for (signal, kill) in [2, 15, 9].into_iter().cycle().zip(0..kills) {
        let mut child = start(desk, line);
        std::thread::sleep(Duration::from_millis(stream.random_range(0..350)));
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        // A background job inherits an ignored SIGINT.
        std::thread::sleep(Duration::from_millis(5));
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.signal().is_some() && output.stderr.is_empty(), "kill {kill}: {output:?}");
    }
}

/// The most epochs that any run of a store or folder has been through.
fn furthest(desk: &Desk, out: &str) -> usize {
    let status = desk.run(&format!("lip status --out {out}"));
    status
        .lines()
        .filter_map(|line| line.split_whitespace().nth(2)?.split_once('/')?.0.parse().ok())
        .max()
        .unwrap_or(0)
}

/// The runs are too long to finish, so that every kill lands on any machine. They are then cut short.
#[test]
#[cfg(unix)]
fn training_that_is_killed_at_random_ends_with_the_same_bits() {
    let desk = Desk::new();
    kill_at_random(&desk, 24, &train(1_000_000, "killed"));
    let reached = furthest(&desk, "killed");
    assert!(reached > 0);
    for out in ["killed", "whole"] {
        assert_eq!(log(start(&desk, &train(reached + 3, out))).matches("again").count(), 0);
    }
    assert_same_files(&desk, "killed", "whole");
    assert_eq!(
        desk.files("whole"),
        ["checkpoints/epoch-0.safetensors", "resume.safetensors", "run.json", "weights.safetensors"]
    );
}

#[test]
#[cfg(unix)]
fn a_sweep_that_is_killed_at_random_ends_with_the_same_files() {
    let desk = desk_with_study(1_000_000);
    kill_at_random(&desk, 8, "lip sweep study.toml --out killed");
    desk.write("study.toml", format!("{STUDY}epochs = {}", furthest(&desk, "killed") + 3));
    for out in ["killed", "whole"] {
        assert_eq!(
            log(start(&desk, &format!("lip sweep study.toml --out {out}"))).matches("again").count(),
            0
        );
    }
    assert_same_files(&desk, "killed", "whole");
}

#[test]
fn more_epochs_and_widths_extend_what_is_stored() {
    let desk = desk_with_study(20);
    desk.run("lip sweep study.toml --out extended");
    let (shorter, before) = (desk.read("extended/figures/study.csv"), desk.times("extended/runs"));
    desk.write("study.toml", format!("{}epochs = 50", STUDY.replace("1-4", "1-5")));
    assert!(!log(start(&desk, "lip sweep study.toml --out extended")).contains("again"));
    desk.run("lip sweep study.toml --out direct");
    assert!(desk.read("extended/figures/study.csv") == desk.read("direct/figures/study.csv"));
    let after = desk.times("extended/runs");
    assert!(
        before
            .iter()
            .filter(|(file, _)| file.contains("measurements"))
            .all(|(file, time)| after[file] == *time)
    );

    // The shorter study is still all there, and one that stops in between is trained to again.
    desk.write("study.toml", format!("{STUDY}epochs = 20"));
    desk.run("lip sweep study.toml --out extended");
    assert!(desk.read("extended/figures/study.csv") == shorter && desk.times("extended/runs") == after);
    desk.write("study.toml", format!("{STUDY}epochs = 15"));
    for out in ["extended", "short"] {
        desk.run(&format!("lip sweep study.toml --out {out}"));
    }
    assert!(desk.read("extended/figures/study.csv") == desk.read("short/figures/study.csv"));
    assert_eq!(desk.run("lip status --out extended").matches(" 50/50 ").count(), 5);
}

#[test]
fn two_processes_share_one_store() {
    let desk = desk_with_study(150);
    for child in [(); 2].map(|()| start(&desk, "lip sweep study.toml --out shared")) {
        let log = log(child);
        assert!(log.lines().all(|line| line.starts_with("waiting") || line.contains('%')), "{log}");
    }
    desk.run("lip sweep study.toml --out alone");
    assert_same_files(&desk, "shared", "alone");
}

#[test]
fn a_run_that_another_process_has_is_left_for_last_and_not_touched() {
    let desk = desk_with_study(5);
    desk.run("lip sweep study.toml --out alone");
    let taken = desk.files("alone/runs").pop().unwrap().replace("/weights.safetensors", "");
    desk.write(&format!("shared/runs/{taken}/.lock"), "");
    let lock = std::fs::File::create(desk.path().join(format!("shared/runs/{taken}/.lock"))).unwrap();
    lock.lock().unwrap();
    let (child, began) = (start(&desk, "lip sweep study.toml --out shared"), Instant::now());
    while !desk.run("lip status --out shared").contains("3 done, 1 running") {
        assert!(began.elapsed() < Duration::from_secs(60));
    }
    assert!(desk.files(&format!("shared/runs/{taken}")).is_empty());

    // This process finishes the run in its own way. The other must take that as it is.
    for file in desk.files(&format!("alone/runs/{taken}")) {
        desk.write(&format!("shared/runs/{taken}/{file}"), desk.read(&format!("alone/runs/{taken}/{file}")));
    }
    let before = desk.times("shared/runs");
    lock.unlock().unwrap();
    log(child);
    assert_eq!(desk.times("shared/runs"), before);
    assert_same_files(&desk, "shared", "alone");
}

/// A limit on the size of files makes writes fail part-way, as a full disk does.
#[test]
#[cfg(unix)]
fn a_full_disk_loses_nothing_and_stops_no_run_that_still_fits() {
    let desk = desk_with_study(150);
    desk.run("lip sweep study.toml --out whole");
    // In blocks of 512 bytes: no file fits; no run's last record; the narrow runs; and all but the figure.
    for (blocks, done) in [(0, 0), (16, 0), (40, 2), (110, 4)] {
        let lip = desk.command("lip").get_program().to_owned();
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" sweep study.toml --out full");
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .arg(lip)
            .current_dir(desk.path())
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains("cannot write full/"), "{message}");
        assert!(!message.contains("damaged") && !message.contains("again from"), "{message}");
        let status = desk.run("lip status --out full");
        assert!(status.contains(&format!("\n{done} done")), "{status}");
        assert!(status.contains(&format!("{} failed", 4 - done)), "{status}");
    }
    desk.run("lip sweep study.toml --out full");
    assert_same_files(&desk, "full", "whole");
}

#[test]
fn a_damaged_file_is_named_and_made_again() {
    let desk = Desk::new();
    desk.write("study.toml", format!("{}epochs = 2", STUDY.replace("1-4", "2")));
    desk.run("lip sweep study.toml --out whole");
    desk.run("lip sweep study.toml --out damaged");
    let flip = |mut bytes: Vec<u8>| {
        let digit = bytes.iter().rposition(u8::is_ascii_digit).unwrap();
        bytes[digit] ^= 1;
        bytes
    };
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let damages: [&dyn Fn(Vec<u8>) -> Vec<u8>; 3] = [&flip, &cut, &|_| Vec::new()];
    let mut files = desk.files("whole/runs");
    files.retain(|file| !file.contains("resume") && !file.contains("/1-") && !file.contains("-loss-"));
    for (file, damage) in files.iter().zip(damages.iter().cycle()) {
        let file = format!("damaged/runs/{file}");
        desk.write(&file, damage(desk.read(&file)));
        let log = log(start(&desk, "lip sweep study.toml --out damaged"));
        assert_eq!(log.matches(&format!("{file} is damaged")).count(), 1, "{log}");
        assert_same_files(&desk, "damaged", "whole");
    }

    // The state to resume from is read only to go on.
    desk.run(&train(9, "long"));
    for (damage, out) in damages.iter().zip(["a", "b", "c"]) {
        desk.run(&train(5, out));
        for file in ["resume", "weights"].map(|name| format!("{out}/{name}.safetensors")) {
            desk.write(&file, damage(desk.read(&file)));
        }
        assert!(log(start(&desk, &train(9, out))).contains("resume.safetensors is damaged"));
        assert!(desk.read(&format!("{out}/weights.safetensors")) == desk.read("long/weights.safetensors"));
    }
    let measured = desk.json("lip measure --run long");
    desk.write("long/weights.safetensors", flip(desk.read("long/weights.safetensors")));
    assert_eq!(desk.json("lip measure --run long"), measured);
}

#[test]
fn weights_between_the_first_and_the_last_are_read_only_when_needed() {
    let desk = Desk::new();
    let command = |epochs| train(epochs, "run") + " --checkpoints-per-decade 2";
    desk.run(&command(5));
    let (file, measure) = ("run/checkpoints/epoch-3.safetensors", "lip measure --run run --epoch 3");
    let whole = desk.read(file);
    desk.write(file, "");
    assert_eq!(log(start(&desk, &command(7))), "");
    assert!(
        log(start(&desk, measure)).contains("epoch-3.safetensors is damaged") && desk.read(file) == whole
    );
}

#[test]
fn a_run_that_cannot_be_repeated_still_gives_what_its_weights_do() {
    let desk = Desk::new();
    let study = |changed: &str| desk.write("study.toml", changed.replace("1-4", "2"));
    study(&format!("{STUDY}epochs = 5"));
    desk.run("lip sweep study.toml");
    // As if another processor had rounded the second epoch differently.
    let record = desk.files("results/runs").into_iter().find(|file| file.ends_with("run.json")).unwrap();
    let record = format!("results/runs/{record}");
    let text = desk.text(&record);
    let loss = serde_json::from_str::<serde_json::Value>(&text).unwrap()["history"][1]["loss"].to_string();
    let rest = text.splitn(3, '\n').last().unwrap().replace(&loss, "2.0");
    desk.write(&record, format!("{{\n  \"crc32\": \"{:08x}\",\n{rest}", crc32fast::hash(rest.as_bytes())));

    study(&format!("{}epochs = 7", STUDY.replace("'lipschitz'", "'parameter_norm'")));
    let output = desk.command("lip sweep study.toml").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains("epoch 2 does not come out"), "{message}");
    desk.run("lip sweep study.toml --out whole");
    let (mut found, mut expected) =
        (desk.rows("results/figures/study.csv"), desk.rows("whole/figures/study.csv"));
    assert_eq!(found.pop().unwrap()["metric"], "failed");
    // The checkpoints are 0, 1, 3 and 7.
    expected.retain(|row| row["epoch"] != "3");
    assert_eq!(found, expected);
}

#[test]
fn a_later_format_and_other_peoples_files_are_left_alone() {
    let desk = Desk::new();
    desk.run(&train(1, "later"));
    desk.write("later/run.json", desk.text("later/run.json").replace("\"format\": 2", "\"format\": 3"));
    desk.write("other/weights.safetensors", "someone's");
    desk.write("config/run.json", "{}");
    desk.write("config/.notes.json.backup", "");
    let before = desk.times(".");
    desk.assert_refused(&train(2, "config"), "of something else");
    desk.assert_refused(&train(2, "later"), "is in format 3");
    desk.assert_refused(&train(2, "other"), "already holds weights");
    assert_eq!(desk.times("."), before);
}

#[test]
fn an_abandoned_extension_leaves_the_finished_run_in_use() {
    let desk = Desk::new();
    let study = |epochs| desk.write("study.toml", format!("{}epochs = {epochs}", STUDY.replace("1-4", "2")));
    study(100);
    desk.run("lip sweep study.toml");
    let (csv, weights) = (desk.read("results/figures/study.csv"), desk.files("results/runs").pop().unwrap());
    let run = format!("results/runs/{}", weights.replace("/weights.safetensors", ""));
    let measured = desk.json(&format!("lip measure --run {run}"));
    // Without its state, the extension begins by training the first epochs again.
    std::fs::remove_file(desk.path().join(&run).join("resume.safetensors")).unwrap();
    study(1_000_000);
    let mut child = start(&desk, "lip sweep study.toml");
    while !desk.text(&format!("{run}/run.json")).contains("unfinished") {
        assert!(child.try_wait().unwrap().is_none());
    }
    child.kill().unwrap();
    child.wait().unwrap();

    assert_eq!(desk.json(&format!("lip measure --run {run}")), measured);
    desk.run("lip plot distance");
    study(100);
    assert_eq!(log(start(&desk, "lip sweep study.toml")), "");
    assert!(desk.read("results/figures/study.csv") == csv);
    study(furthest(&desk, "results") + 1);
    assert!(!log(start(&desk, "lip sweep study.toml")).contains("starting over"));
}
