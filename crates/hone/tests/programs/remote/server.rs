//! A server from `scripts/cluster`, for the length of one test.

use crate::sandbox::REPOSITORY;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub struct Server {
    kind: &'static str,
    directory: TempDir,
    pub port: u16,
    mount: String,
    is_elsewhere: bool,
}

impl Server {
    pub fn casd() -> Self {
        Self::prepare("casd").started()
    }

    /// Its workers have `file` in the place of `path`.
    pub fn casd_with(file: &Path, path: &Path) -> Self {
        let mut server = Self::prepare("casd");
        server.mount = format!("{}:{}", file.display(), path.display());
        server.started()
    }

    /// Its workers do not have an action's inputs at `/`.
    pub fn casd_elsewhere() -> Self {
        let mut server = Self::prepare("casd");
        server.is_elsewhere = true;
        server.started()
    }

    /// As `scripts/cluster.d/nginx.conf` has it.
    pub fn nginx() -> Self {
        Self::prepare("nginx").started()
    }

    /// With the bucket `cache`.
    pub fn s3() -> Self {
        Self::prepare("s3").started()
    }

    /// With two workers.
    pub fn buildgrid() -> Self {
        Self::prepare("buildgrid").started()
    }

    pub fn prepare(kind: &'static str) -> Self {
        Self {
            kind,
            directory: tempfile::tempdir().unwrap(),
            port: free_port(),
            mount: String::new(),
            is_elsewhere: false,
        }
    }

    pub fn started(self) -> Self {
        self.start();
        self
    }

    /// Also starts again what has been killed.
    pub fn start(&self) {
        self.script(&[
            "start",
            self.kind,
            &self.file("").to_string_lossy(),
            &self.port.to_string(),
        ]);
    }

    pub fn kill(&self, name: &str) {
        self.script(&["kill", &self.file("").to_string_lossy(), name]);
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Goes before a command.
    pub fn mode(&self, mode: &str) -> String {
        settings(self.port, mode)
    }

    /// Where casd keeps the blob that `file` holds.
    pub fn blob_of(&self, file: &Path) -> PathBuf {
        let name = hone_base::Digest::of_file(file).unwrap().to_string();
        let blob = self.file(&format!("cache/cas/objects/{}/{}", &name[..2], &name[2..]));
        assert!(blob.exists(), "the server lacks {}", file.display());
        blob
    }

    fn script(&self, arguments: &[&str]) {
        let mut command = Command::new(Path::new(REPOSITORY).join("scripts/cluster"));
        command.envs(self.is_elsewhere.then_some(("CLUSTER_ELSEWHERE", "yes")));
        let output = command.args(arguments).env("CLUSTER_MOUNT", &self.mount).output().unwrap();
        assert!(
            output.status.success() || std::thread::panicking(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script(&["stop", &self.file("").to_string_lossy()]);
    }
}

/// The limit is long, so that a busy machine is not taken for a slow server.
pub fn settings(port: u16, mode: &str) -> String {
    format!("HONE_REMOTE=grpc://127.0.0.1:{port} HONE_REMOTE_MODE={mode} HONE_REMOTE_TIMEOUT=100")
}

/// The next one is free too. Both are below those that the kernel hands out.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 90) as u16 * 200;
    let ports =
        std::iter::repeat_with(|| first + NEXT.fetch_add(2, std::sync::atomic::Ordering::Relaxed));
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    ports.take(1000).find(|&port| is_free(port) && is_free(port + 1)).unwrap()
}
