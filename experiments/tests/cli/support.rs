use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::server::{Server, status};

pub type Row = HashMap<String, String>;

/// Stands in for every site, so that no test reaches beyond this machine.
static OFFLINE: LazyLock<Server> = LazyLock::new(|| Server::new(|_| status("503 Service Unavailable")));

/// A scratch folder in which binaries run.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The binary and its arguments, split at spaces. It is offline, and its cache folder is within the desk.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let binary = format!("{}{}", words.next().unwrap(), std::env::consts::EXE_SUFFIX);
        let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_lip")).with_file_name(binary));
        command.args(words).current_dir(self.path());
        command.envs(["LIP_DATA_MIRROR", "HF_ENDPOINT"].map(|name| (name, &OFFLINE.address)));
        command.envs(["HOME", "XDG_CACHE_HOME"].map(|name| (name, self.path().join("cache"))));
        command.env("NO_PROXY", "*");
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Checks that a command fails with a message, without a panic and without printing any result.
    #[track_caller]
    pub fn assert_refused(&self, line: &str, cause: &str) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert!(
            matches!(status.code(), Some(1 | 2)) && stdout.is_empty() && message.contains(cause),
            "{line}: {message}"
        );
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        std::fs::read(self.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// The files at any depth of a folder, relative to it and without the locks.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        for entry in std::fs::read_dir(self.path().join(folder)).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_dir() {
                files.extend(
                    self.files(&format!("{folder}/{name}")).iter().map(|file| format!("{name}/{file}")),
                );
            } else if name != ".lock" {
                files.push(name);
            }
        }
        files.sort();
        files
    }

    /// When each of those was written.
    pub fn times(&self, folder: &str) -> HashMap<String, SystemTime> {
        let time = |file: &str| self.path().join(folder).join(file).metadata().unwrap().modified().unwrap();
        self.files(folder).into_iter().map(|file| (file.clone(), time(&file))).collect()
    }

    pub fn text(&self, file: &str) -> String {
        String::from_utf8(self.read(file)).unwrap()
    }

    pub fn rows(&self, file: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path().join(file)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}

pub fn column(rows: &[Row], name: &str) -> Vec<f64> {
    rows.iter().map(|row| row[name].parse().unwrap()).collect()
}
