//! The toolchains of a configuration, as build files see them.

use crate::Setup;
use crate::observation::{Observation, Question};
use crate::values::Datum;
use hone_cc::{Platform, Toolset, Wishes, response_file};
use std::sync::{Arc, OnceLock};

/// Where the outputs for this machine go in a cross build.
pub const HOST_ROOT: &str = "host/";
const FOR_HOST: &str = "_FOR_BUILD";

/// A project may need no compiler, so the want of one is an error only when it is asked for.
pub struct Toolchains {
    setup: Arc<Setup>,
    pub platform: Platform,
    target: Found,
    host: OnceLock<Found>,
}

struct Found {
    toolchain: Result<Datum, String>,
    observations: Vec<Observation>,
}

impl Toolchains {
    pub fn new(setup: Arc<Setup>) -> Result<Self, String> {
        if setup.language.is_some() {
            let target = Found {
                toolchain: Err("there is no toolchain here".into()),
                observations: Vec::new(),
            };
            return Ok(Self { setup, platform: Platform::host(), target, host: OnceLock::new() });
        }
        let wanted = setup.target.as_deref().map(Platform::parse).transpose()?;
        let (target, platform) = find(&setup, wanted, false);
        Ok(Self { setup, platform, target, host: OnceLock::new() })
    }

    pub fn is_cross(&self) -> bool {
        self.platform != Platform::host()
    }

    pub fn get(&self, for_host: bool) -> anyhow::Result<Datum> {
        let found = match for_host && self.is_cross() {
            true => self.host.get_or_init(|| find(&self.setup, None, true).0),
            false => &self.target,
        };
        found.toolchain.clone().map_err(anyhow::Error::msg)
    }

    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        [&self.target].into_iter().chain(self.host.get()).flat_map(|found| &found.observations)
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

fn find(setup: &Setup, wanted: Option<Platform>, for_host: bool) -> (Found, Platform) {
    let mut questions = vec![Question::Variable("SDKROOT".into())];
    questions.extend(Toolset::candidates(wanted.as_ref()).into_iter().map(Question::Program));
    let [cc, cxx, cflags, cxxflags, ldflags] = hone_cc::TOOL_VARIABLES.map(|name| {
        let value = match for_host {
            true => {
                questions.push(Question::Variable(format!("{name}{FOR_HOST}")));
                std::env::var(format!("{name}{FOR_HOST}")).ok()
            }
            false => setup.variables.get(name).cloned(),
        };
        value.filter(|value| !value.trim().is_empty())
    });
    let (thin_lto, sanitizers) =
        if for_host { (false, &[][..]) } else { (setup.thin_lto, &setup.sanitizers[..]) };
    let chosen = Toolset::choose(&Wishes {
        platform: wanted.as_ref(),
        cc: cc.as_deref(),
        cxx: cxx.as_deref(),
        thin_lto,
        sanitizes: !sanitizers.is_empty(),
    });
    let platform = chosen
        .as_ref()
        .map(|it| it.platform.clone())
        .ok()
        .or(wanted)
        .unwrap_or_else(Platform::host);
    let toolchain = chosen.map(|tools| {
        let emulator = tools.platform.emulator();
        questions.extend(tools.platform.emulators().into_iter().map(Question::Program));
        questions.push(Question::Presence(tools.platform.library_root()));
        questions.push(Question::Variable(Platform::EMULATOR_VARIABLE.into()));
        questions.push(Question::Stamp(tools.program.clone()));
        let commands = [&tools.cc, &tools.cxx, &tools.ar, &tools.objcopy, &tools.dsymutil];
        questions
            .extend(commands.iter().filter_map(|it| it.first().cloned()).map(Question::Program));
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
            ("mode", if for_host { "release" } else { &setup.mode }.into()),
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
    let observations = questions.into_iter().map(Observation::of).collect();
    (Found { toolchain, observations }, platform)
}
