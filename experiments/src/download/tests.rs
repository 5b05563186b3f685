//! Downloads that succeed need checksums of their own, which only these tests can set.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use lip_training::{DataSet, Source, fingerprint};
use md5::{Digest, Md5};

use super::server::{Server, status, whole};
use super::{Downloader, Published, load_published};

/// The built-in data set stands in for MNIST.
fn asset(name: &str) -> Vec<u8> {
    let name = Path::new(name).file_name().unwrap();
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../training/assets").join(name)).unwrap()
}

fn load(server: &Server, data_folder: &Path) -> Result<DataSet, String> {
    let mnist = Published::of(&Source::Mnist).unwrap();
    let sums =
        Vec::from_iter(mnist.files.iter().map(|&(name, _)| (name, hex::encode(Md5::digest(asset(name))))));
    let files = Vec::from_iter(sums.iter().map(|(name, md5)| (*name, md5.as_str())));
    let published = Published { site: &server.address, files: &files, ..mnist };
    let downloader = Downloader::with(Duration::from_secs(20), None);
    load_published(&Source::Mnist, data_folder, &published, None, &downloader)
        .map_err(|error| format!("{error:#}"))
}

#[test]
fn many_at_once_follow_redirects_and_fetch_each_file_once() {
    let server = Server::new(|path| match path.strip_prefix("/moved") {
        Some(name) => whole(&asset(name)),
        None => status(&format!("302 Found\r\nLocation: /moved{path}")),
    });
    let folder = tempfile::tempdir().unwrap();
    let expected = fingerprint(&Source::FashionSmall.load("").unwrap().train).unwrap();
    let check = || assert_eq!(fingerprint(&load(&server, folder.path()).unwrap().train).unwrap(), expected);
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(check)));
    check();
    assert_eq!(server.requests().len(), 2 * 4);
}

#[test]
fn a_damaged_or_foreign_file_is_named_and_kept_until_it_is_deleted() {
    let (server, folder) = (Server::new(|path| whole(&asset(path))), tempfile::tempdir().unwrap());
    load(&server, folder.path()).unwrap();
    let [images, labels] = ["t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"]
        .map(|name| folder.path().join("mnist").join(name));
    fs::write(&images, &fs::read(&images).unwrap()[..1000]).unwrap();
    let message = load(&server, folder.path()).unwrap_err();
    assert!(message.contains(images.to_str().unwrap()) && message.contains("Delete it"), "{message}");

    // Published labels must not be paired with images from elsewhere.
    fs::remove_file(&labels).unwrap();
    let message = load(&server, folder.path()).unwrap_err();
    assert!(message.contains(&format!("delete {}", images.display())) && !labels.exists(), "{message}");

    fs::remove_file(&images).unwrap();
    assert_eq!(load(&server, folder.path()).unwrap().test.unwrap().count(), 4096);
    assert_eq!(server.requests().len(), 4 + 2);
}

#[test]
fn a_server_that_falls_silent_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    for start in ["", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"] {
        let (server, path) = (Server::stalling(move |_| start.into()), folder.path().join("file"));
        let fetched = Downloader::with(Duration::from_millis(100), None).fetch(&server.address, &path, None);
        assert!(format!("{:#}", fetched.unwrap_err()).contains("timeout") && !path.exists());
    }
}

#[test]
fn the_part_that_a_killed_download_left_is_removed() {
    let (server, folder) = (Server::new(|_| whole(b"content")), tempfile::tempdir().unwrap());
    let paths = [".file.AAAAAA", ".file.BBBBBB", ".other.AAAAAA"].map(|name| folder.path().join(name));
    for (path, hours) in paths.iter().zip([1, 0, 1]) {
        File::create(path).unwrap().set_modified(SystemTime::now() - Duration::from_hours(hours)).unwrap();
    }
    let downloader = Downloader::with(Duration::from_secs(20), None);
    downloader.fetch(&server.address, &folder.path().join("file"), None).unwrap();
    assert_eq!(paths.map(|path| path.exists()), [false, true, true]);
}
