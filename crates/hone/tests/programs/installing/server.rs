//! An HTTP server on loopback for the files of a directory.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// A file is cut off halfway while there is a `NAME.cut` beside it. Under `/moved`, each is redirected to.
    /// Under `/good`, as on S3, one that is missing is forbidden.
    pub fn start(directory: PathBuf) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|it| !it.is_empty())
                    .collect();
                let path =
                    head.first().and_then(|it| it.split(' ').nth(1)).unwrap_or_default().to_owned();
                requests.lock().unwrap().push(path.clone());
                let file = directory.join(path.trim_start_matches('/'));
                let (status, body) = match (path.strip_prefix("/moved"), std::fs::read(&file)) {
                    (Some(rest), _) => (format!("302 Found\r\nLocation: {rest}"), Vec::new()),
                    (_, Ok(body)) => ("200 OK".into(), body),
                    _ if path.starts_with("/good") => ("403 Forbidden".into(), Vec::new()),
                    _ => ("404 Not Found".into(), Vec::new()),
                };
                let sent = if file.with_added_extension("cut").exists() {
                    body.len() / 2
                } else {
                    body.len()
                };
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body[..sent]].concat());
            }
        });
        server
    }

    /// The paths that have been asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
