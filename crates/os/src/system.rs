//! What the kernel says of itself, and of this process's limits.

use hone_base::{Environment, Time};
use rustix::process::{Resource, getrlimit};

pub fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().to_vec()
}

/// The limits that a program is likely to run into.
pub fn resource_limits() -> String {
    let limits = [Resource::Nofile, Resource::Stack, Resource::As, Resource::Data, Resource::Fsize];
    limits.map(|it| getrlimit(it).current.map_or("none".into(), |it| it.to_string())).join(",")
}

/// The kernel's release and architecture.
pub fn kernel() -> Vec<u8> {
    let system = rustix::system::uname();
    [system.release().to_bytes(), system.machine().to_bytes()].join(&b' ')
}

/// The date at `time` as `__DATE__` spells it. `None` if `environment` has another time zone than this process.
#[allow(unsafe_code, reason = "only the C library reads the time zone as a compiler does")]
pub fn local_date(environment: &Environment, time: Time) -> Option<String> {
    (environment.variable("TZ") == crate::machine::environment().variable("TZ")).then_some(())?;
    // SAFETY: the struct is integers and a pointer that may be null, and the call writes only to it.
    let date = unsafe {
        let mut date: libc::tm = std::mem::zeroed();
        *libc::localtime_r(&(time / 1_000_000_000), &mut date).as_ref()?
    };
    let month =
        "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(' ').nth(date.tm_mon as usize)?;
    Some(format!("{month} {:2} {}", date.tm_mday, 1900 + date.tm_year))
}
