//! Running the programs of another platform on this machine.

use crate::{Os, Platform, find_program};
use hone_base::Environment;
use std::path::{Path, PathBuf};

impl Platform {
    /// Tells qemu where the platform's libraries are, and so takes the place of [`Self::library_root`].
    pub const EMULATOR_VARIABLE: &str = "QEMU_LD_PREFIX";

    /// The emulators that can run this platform's programs. Any one of them is enough.
    pub fn emulators(&self) -> Vec<String> {
        let qemu = |arch: &str| vec![format!("qemu-{arch}"), format!("qemu-{arch}-static")];
        match (self.os, self.arch.as_str()) {
            _ if self.runs_here() => Vec::new(),
            (Os::MacOs, _) => Vec::new(),
            (Os::Windows, _) => vec!["wine".into()],
            (Os::Linux, "i686") => qemu("i386"),
            (Os::Linux, "armv7") => qemu("arm"),
            (Os::Linux, "powerpc64le") => qemu("ppc64le"),
            (Os::Linux, arch) => qemu(arch),
        }
    }

    /// Where Debian and others keep its C library, for cross compilers.
    pub fn library_root(&self) -> PathBuf {
        Path::new("/usr").join(self.gnu_triple())
    }

    /// The words to put before one of this platform's programs to run it, or why it cannot run.
    pub fn emulator(&self, environment: &Environment) -> Result<Vec<String>, String> {
        let (names, root) = (self.emulators(), self.library_root());
        let program = match (
            names.iter().find_map(|it| find_program(it, environment)),
            names.first(),
        ) {
            _ if self.runs_here() => return Ok(Vec::new()),
            (Some(program), _) => program,
            (None, None) => return Err("Linux cannot run programs for macOS".into()),
            (None, Some(name)) => {
                let package = if self.os == Os::Linux { "qemu-user" } else { name };
                return Err(format!(
                    "programs for {self} need {name}, which is not on PATH\nhint: on Debian or Ubuntu, `apt-get install {package}`"
                ));
            }
        };
        let names_root = self.os == Os::Linux
            && root.is_dir()
            && environment.os_str(Self::EMULATOR_VARIABLE).is_none();
        let words =
            [program].into_iter().chain(["-L".into(), root].into_iter().filter(|_| names_root));
        Ok(words.map(|word| word.to_string_lossy().into_owned()).collect())
    }
}
