//! Stands between hone and a real HTTP server, and may meddle. It is also a proxy as `http_proxy` names one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub enum Meddling {
    None,
    /// A status line without its protocol, any headers after it, and a body.
    Answer(&'static str, &'static str),
    /// The answer ends a byte early.
    Cut,
    Silence,
}

pub struct WebProxy {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl WebProxy {
    /// Every request goes to `server_port`, whatever host it names. `meddle` is given its first
    /// line, and how often that has come before.
    pub fn to(
        server_port: u16,
        meddle: impl Fn(&str, usize) -> Meddling + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let (heads, meddle) = (proxy.heads.clone(), Arc::new(meddle));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (heads, meddle) = (heads.clone(), meddle.clone());
                std::thread::spawn(move || serve(client, server_port, &heads, &*meddle));
            }
        });
        proxy
    }

    /// The first line and the headers of each request since the last call.
    pub fn take_heads(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }
}

fn serve(
    mut client: TcpStream,
    server_port: u16,
    heads: &Mutex<Vec<String>>,
    meddle: &dyn Fn(&str, usize) -> Meddling,
) -> io::Result<()> {
    let mut request = BufReader::new(client.try_clone()?);
    let lines = (&mut request).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let lines: Vec<_> = lines.collect();
    let (first, head) = (lines.first().ok_or(io::ErrorKind::UnexpectedEof)?, lines.join("\r\n"));
    let length = lines.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    request.read_exact(&mut body)?;
    let earlier = {
        let mut heads = heads.lock().unwrap();
        heads.push(head.clone());
        heads.iter().filter(|it| it.starts_with(first)).count() - 1
    };
    let meddling = meddle(first, earlier);
    let mut server = match meddling {
        Meddling::Answer(status, text) => {
            let rest = format!("Content-Length: {}\r\nConnection: close", text.len());
            return write!(client, "HTTP/1.1 {status}\r\n{rest}\r\n\r\n{text}");
        }
        Meddling::Silence => return io::copy(&mut request, &mut io::sink()).map(drop),
        _ => TcpStream::connect(("127.0.0.1", server_port))?,
    };
    if first.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut to_server = server.try_clone()?;
        std::thread::spawn(move || {
            io::copy(&mut request, &mut to_server).and(to_server.shutdown(Shutdown::Both))
        });
        return io::copy(&mut server, &mut client).map(drop);
    }
    server.write_all(&[head.as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat())?;
    let mut answer = Vec::new();
    server.read_to_end(&mut answer)?;
    let cut = usize::from(matches!(meddling, Meddling::Cut));
    client.write_all(&answer[..answer.len().saturating_sub(cut)])
}
