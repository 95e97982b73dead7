//! A socket by which the processes of a traced command reach the hone that started it.

use crate::CHECK_SOCKET;
use hone_base::Stamp;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// It has no file, so its name is short wherever the build directory is, and nothing is left of it.
pub struct CheckSocket {
    listener: UnixListener,
    pub name: String,
}

impl CheckSocket {
    pub fn listen() -> io::Result<Self> {
        let name = format!("{CHECK_SOCKET}{}-{}", std::process::id(), Stamp::now());
        Ok(Self {
            listener: UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?,
            name,
        })
    }

    pub fn connect(name: &[u8]) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)
    }

    /// Any user can connect to such a socket, so others are turned away.
    pub fn accept(&self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.listener.accept()?;
            if rustix::net::sockopt::socket_peercred(&stream)?.uid == rustix::process::geteuid() {
                return Ok(stream);
            }
        }
    }
}
