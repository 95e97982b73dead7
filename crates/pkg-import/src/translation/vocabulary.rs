//! The names of Python's and Spack's that a recipe has too, and how it spells them.

use super::Purpose;

const FUNCTIONS: &str = "abs all any bool dict enumerate filter int len list map max min range reversed sorted str \
    tuple zip Prefix Version ver=Version LibraryList=FileList HeaderList=FileList join_path os.path.basename \
    os.path.dirname os.path.join os.pathsep re.compile re.escape re.findall re.match re.search re.split re.sub \
    re.DOTALL re.I re.IGNORECASE re.M re.MULTILINE re.S re.VERBOSE";
const FINDERS: &str = "find_libraries find_headers find_all_headers";
const STEPS: &str = "Executable FileFilter filter_file hone.phase=phase install install_tree mkdirp rename \
    set_executable symlink touch copy=install copy_tree=install_tree force_remove=remove force_symlink=symlink \
    mkdir=mkdirp os.makedirs=mkdirp os.mkdir=mkdirp os.remove=remove os.rename=rename os.symlink=symlink \
    os.unlink=remove shutil.copy=install shutil.rmtree=remove";
const STEPS_OF_MAKE: &str = "configure make gmake=make";
/// Spack puts these among the globals of a recipe that depends on them.
const PROGRAMS: &str = "aclocal autoconf autoheader automake autoreconf libtoolize perl";

const OF_SELF: &str = "compiler define define_from_variant enable_or_disable name prefix run_tests spec stage \
    version with_or_without";
const GLOBALS_OF_SELF: &str = "prefix dso_suffix spack_cc=compiler.cc spack_cxx=compiler.cxx";
const ATTRIBUTES: &str = "compiler dashed dotted external joined name platform prefix source_path build_path string \
    underscored value variants version cc cxx pic_flag cc_pic_flag cxx_pic_flag f77_pic_flag fc_pic_flag \
    openmp_flag c99_flag c11_flag c17_flag cxx98_flag cxx11_flag cxx14_flag cxx17_flag cxx20_flag cxx23_flag \
    libs headers directories names ld_flags link_flags search_flags include_flags cpp_flags=include_flags \
    home=prefix mpicc=prefix.bin.mpicc mpicxx=prefix.bin.mpicxx mpif77=prefix.bin.mpif77 mpifc=prefix.bin.mpif90 \
    set append format";
const METHODS: &str = "satisfies up_to isdevelop set set_path unset append_flags append_path prepend_path \
    append extend index insert pop remove get items keys setdefault update values capitalize count endswith \
    find format isdigit join lower lstrip partition removeprefix removesuffix replace rfind rpartition rsplit \
    rstrip split splitlines startswith strip title upper findall group groups match search sub filter joined \
    standard_flag";

/// They only print, or keep files for Spack's own tests.
const IGNORABLE: &str =
    "print warnings.warn tty.msg tty.info tty.warn tty.debug cache_extra_test_sources";
/// Keywords that make no difference to what is built.
const IGNORABLE_KEYWORDS: &str = "backup exist_ok";
/// Keywords for behaviour that hone's steps do not have.
const UNSUPPORTED_KEYWORDS: &str = "output error input env extra_env fail_on_error ignore_errors ignore symlinks \
    start_at stop_at encoding mode jobs_env";

/// A word of a list is a name, or `NAME=SPELLING`.
fn spelling(list: &'static str, name: &str) -> Option<&'static str> {
    let mut pairs = list.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, it)));
    pairs.find(|it| it.0 == name).map(|it| it.1)
}

pub fn global(name: &str, purpose: Purpose, receiver: Option<&str>) -> Option<String> {
    let own: &[_] = match purpose {
        Purpose::Building { .. } if spelling(PROGRAMS, name).is_some() => {
            return Some(format!("Executable({name:?})"));
        }
        Purpose::Building { has_make: true } => &[STEPS, STEPS_OF_MAKE],
        Purpose::Building { .. } => &[STEPS],
        Purpose::Detecting => &["Executable"],
        Purpose::FindingFiles => &[FINDERS],
        Purpose::Answering | Purpose::Planning => &[],
    };
    let plain = [FUNCTIONS].iter().chain(own).find_map(|it| spelling(it, name));
    plain
        .map(Into::into)
        .or_else(|| Some(format!("{}.{}", receiver?, spelling(GLOBALS_OF_SELF, name)?)))
}

pub fn is_of_self(name: &str) -> bool {
    spelling(OF_SELF, name).is_some()
}

pub fn attribute(name: &str) -> Option<&'static str> {
    spelling(ATTRIBUTES, name)
}

pub fn is_method(name: &str) -> bool {
    spelling(METHODS, name).is_some()
}

pub fn is_ignorable(name: &str) -> bool {
    IGNORABLE.split_whitespace().any(|it| name == it || name.ends_with(&format!(".{it}")))
}

pub fn is_ignorable_keyword(name: &str) -> bool {
    spelling(IGNORABLE_KEYWORDS, name).is_some()
}

pub fn is_unsupported_keyword(name: &str, purpose: Purpose) -> bool {
    purpose != Purpose::Detecting && spelling(UNSUPPORTED_KEYWORDS, name).is_some()
}
