//! An HTTP server on loopback: the only one that tests download from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Server {
    /// `http://127.0.0.1:PORT`.
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Sends what `answer` makes of each request's path, and hangs up.
    pub fn new(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        Self::start(answer, false)
    }

    /// The same, but it never hangs up.
    pub fn stalling(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        Self::start(answer, true)
    }

    fn start(answer: impl Fn(&str) -> Vec<u8> + Send + 'static, stalls: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, mut kept) = (server.requests.clone(), Vec::new());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                requests.lock().unwrap().push(path.into());
                _ = stream.write_all(&answer(path));
                kept.extend(stalls.then_some(stream));
            }
        });
        server
    }

    /// The paths that were asked for.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn whole(body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// An answer without a body, such as `404 Not Found`. Headers may follow.
pub fn status(line: &str) -> Vec<u8> {
    format!("HTTP/1.1 {line}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").into()
}
