//! The toolchains of a configuration, as build files see them.

use crate::Setup;
use crate::observations::Observer;
use crate::values::Datum;
use hone_cc::{Mode, Platform, Preferences, Toolset, response_file};
use hone_graph::QueryKind;
use std::sync::{Arc, OnceLock};

/// Where the outputs for this machine go in a cross build.
pub const HOST_ROOT: &str = "host/";
const FOR_HOST: &str = "_FOR_BUILD";

/// A project may need no compiler, so a missing one is an error only when it is asked for.
pub struct Toolchains {
    setup: Arc<Setup>,
    pub platform: Platform,
    observer: Arc<Observer>,
    target: Found,
    host: OnceLock<Found>,
}

type Found = Result<Datum, String>;

impl Toolchains {
    pub fn new(setup: Arc<Setup>, observer: Arc<Observer>) -> Result<Self, String> {
        let (target, platform) = match setup.language {
            Some(_) => (Err("there is no toolchain here".into()), Platform::host()),
            None => {
                let wanted = setup.target.as_deref().map(Platform::parse).transpose()?;
                find(&setup, &observer, wanted, false)
            }
        };
        Ok(Self { setup, platform, observer, target, host: OnceLock::new() })
    }

    pub fn is_cross(&self) -> bool {
        self.platform != Platform::host()
    }

    pub fn get(&self, for_host: bool) -> anyhow::Result<Datum> {
        let found = match for_host && self.is_cross() {
            true => self.host.get_or_init(|| find(&self.setup, &self.observer, None, true).0),
            false => &self.target,
        };
        found.clone().map_err(anyhow::Error::msg)
    }

    /// A field of a toolchain that is a string or a list of them.
    pub fn words(&self, for_host: bool, field: &str) -> anyhow::Result<Vec<String>> {
        let Datum::Struct(fields) = self.get(for_host)? else { return Ok(Vec::new()) };
        let value = fields.get(field).unwrap_or(&Datum::None);
        let items = value.as_list().unwrap_or(std::slice::from_ref(value));
        Ok(items.iter().filter_map(Datum::as_str).map(Into::into).collect())
    }
}

pub fn describe_platform(platform: &Platform) -> Datum {
    Datum::structure([
        ("os", platform.os.name().into()),
        ("arch", platform.arch.as_str().into()),
        ("abi", platform.abi.as_str().into()),
        ("version", platform.version.as_deref().map_or(Datum::None, Into::into)),
        ("triple", platform.to_string().into()),
        ("gnu_triple", platform.gnu_triple().into()),
        ("zig_triple", platform.zig_triple().into()),
    ])
}

fn find(
    setup: &Setup,
    observer: &Observer,
    wanted: Option<Platform>,
    for_host: bool,
) -> (Found, Platform) {
    observer.observe(QueryKind::Variable, "SDKROOT");
    Toolset::candidates(wanted.as_ref())
        .iter()
        .for_each(|it| observer.observe(QueryKind::Program, it));
    let variable = |name: &str| {
        let value = match for_host {
            true => observer
                .variable(&format!("{name}{FOR_HOST}"))
                .and_then(|it| String::from_utf8(it.into()).ok()),
            false => setup.variables.get(name).cloned(),
        };
        value.filter(|value| !value.trim().is_empty())
    };
    let [cc, cxx, cflags, cxxflags, ldflags] = hone_cc::TOOL_VARIABLES.map(variable);
    let [cflags, cxxflags] = [cflags, cxxflags].map(|own| {
        variable("CPPFLAGS").into_iter().chain(own).reduce(|first, own| format!("{first} {own}"))
    });
    let (thin_lto, sanitizers) =
        if for_host { (false, &[][..]) } else { (setup.thin_lto, &setup.sanitizers[..]) };
    let chosen = Toolset::choose(
        &Preferences {
            platform: wanted.as_ref(),
            cc: cc.as_deref(),
            cxx: cxx.as_deref(),
            thin_lto,
            sanitizes: !sanitizers.is_empty(),
        },
        observer.environment(),
    );
    let platform = match &chosen {
        Ok(tools) => tools.platform.clone(),
        Err(_) => wanted.unwrap_or_else(Platform::host),
    };
    let toolchain = chosen.map(|tools| {
        let emulator = tools.platform.emulator(observer.environment());
        observer.observe(QueryKind::FileType, tools.platform.library_root());
        observer.observe(QueryKind::Variable, Platform::EMULATOR_VARIABLE);
        observer.observe(QueryKind::Identity, &tools.program);
        let commands = [&tools.cc, &tools.cxx, &tools.ar, &tools.objcopy, &tools.dsymutil];
        for program in
            tools.platform.emulators().iter().chain(commands.iter().filter_map(|it| it.first()))
        {
            observer.observe(QueryKind::Program, program);
        }
        let mode = Mode::named(&setup.mode).unwrap_or_default();
        let mode = if for_host { Mode::Release } else { mode };
        let flags = |text: Option<String>| {
            let words = response_file::split(text.unwrap_or_default().as_bytes());
            Datum::strings(words.iter().map(|word| String::from_utf8_lossy(word)))
        };
        let has_linker = ldflags.as_deref().is_some_and(hone_cc::chooses_linker);
        Datum::structure([
            ("family", tools.family.name().into()),
            ("version", tools.version.as_str().into()),
            ("program", tools.program.to_string_lossy().into_owned().into()),
            ("target", describe_platform(&tools.platform)),
            ("is_cross", Datum::Bool(tools.platform != Platform::host())),
            ("root", if for_host { HOST_ROOT } else { "" }.into()),
            ("mode", mode.name().into()),
            ("mode_flags", Datum::strings(mode.flags())),
            ("lto", Datum::Bool(thin_lto)),
            ("sanitizers", Datum::strings(sanitizers)),
            ("cc", Datum::strings(&tools.cc)),
            ("cxx", Datum::strings(&tools.cxx)),
            ("ar", Datum::strings(&tools.ar)),
            ("objcopy", Datum::strings(&tools.objcopy)),
            ("dsymutil", Datum::strings(&tools.dsymutil)),
            ("flags", Datum::strings(&tools.flags)),
            ("linker_flags", Datum::strings(tools.link_flags.iter().filter(|_| !has_linker))),
            ("cflags", flags(cflags)),
            ("cxxflags", flags(cxxflags)),
            ("ldflags", flags(ldflags)),
            ("emulator", Datum::strings(emulator.iter().flatten())),
            ("obstacle", emulator.err().map_or(Datum::None, Into::into)),
        ])
    });
    (toolchain, platform)
}
