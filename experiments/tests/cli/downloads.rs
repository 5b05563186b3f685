//! Named data sets from a mirror on loopback, and what is said of a user's own data.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::server::{Server, status, whole};
use crate::support::*;

fn train(data: &str) -> String {
    format!("lip train --network mlp:2 --epochs 1 --out run --data {data}")
}

#[test]
fn offline_the_message_says_which_files_to_put_where() {
    let desk = Desk::new();
    for (name, advice) in [
        ("cifar10", "put cifar-10-binary.tar.gz from https://www.cs.toronto.edu/~kriz/ in shelf/"),
        ("cifar100", "put cifar-100-binary.tar.gz from"),
        ("mnist", "in shelf/mnist/"),
        ("fashion-mnist", "put train-images-idx3-ubyte.gz, train-labels-idx1-ubyte.gz, t10k-images"),
    ] {
        desk.assert_refused(&format!("{} --data-dir shelf", train(name)), advice);
    }
    desk.assert_refused(&train("mnist"), desk.path().to_str().unwrap());
}

#[test]
fn a_failed_download_says_why_and_leaves_nothing() {
    let desk = Desk::new();
    let cut = whole(&[7; 100])[..100].to_vec();
    for (answer, cause) in [
        (cut, "it stopped after"),
        (whole(b"<html>Sign in</html>"), "should be c32a1d4ab5d03f1284b67883e8d87530"),
        (status("404 Not Found"), "404"),
        (status("302 Found\r\nLocation: /copy/cifar-10-binary.tar.gz"), "too many redirects"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999999\r\n\r\n".into(), "past the limit"),
    ] {
        let server = Server::new(move |_| answer.clone());
        let mut command = desk.command(&format!("{} --data-dir shelf", train("cifar10")));
        let output = command.env("LIP_DATA_MIRROR", format!("{}/copy/", server.address)).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
        assert_eq!(server.requests()[0], "/copy/cifar-10-binary.tar.gz");
        let mut left = fs::read_dir(desk.path().join("shelf")).unwrap();
        assert!(left.all(|entry| entry.unwrap().file_name().to_string_lossy().ends_with("-lock")));
    }
}

#[test]
fn a_killed_download_is_not_taken_for_the_file_and_holds_no_lock() {
    let desk = Desk::new();
    let server = Server::stalling(|_| whole(&[7; 100])[..100].into());
    let mut command = desk.command(&train("mnist"));
    let mut child = command.env("LIP_DATA_MIRROR", &server.address).stderr(Stdio::null()).spawn().unwrap();
    while server.requests().is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(server.requests(), ["/mnist/train-images-idx3-ubyte.gz"]);
    desk.assert_refused(&train("mnist"), "/mnist/train-images-idx3-ubyte.gz: http status: 503");
}

#[test]
fn own_data_is_described_as_it_was_read() {
    let desk = Desk::new();
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../training/tests/files/keras.npz");
    fs::copy(file, desk.path().join("mine.npz")).unwrap();
    let output = desk.command(&train("mine.npz")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    let expected = "mine.npz: 2 training and 1 test samples of 3×5×6, as (pixel/255 − [0.135294";
    assert!(output.status.success() && message.contains(expected), "{message}");
}
