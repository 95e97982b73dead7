//! The names of Python's and Spack's that a recipe has too, and how it spells them.

use super::Purpose;

const FUNCTIONS: &str = "abs all any bool dict enumerate filter int len list map max min range reversed set sorted str \
    tuple zip format getattr hasattr hone.usual_url=usual_url Executable os.curdir os.path.isabs os.path.normpath os.path.split os.path.splitext \
    Prefix Version ver=Version LibraryList=FileList HeaderList=FileList join_path os.path.basename \
    os.path.dirname os.path.join os.path.relpath re.compile re.escape re.findall re.match re.search re.split re.sub \
    re.DOTALL re.I re.IGNORECASE re.M re.MULTILINE re.S re.VERBOSE";
const LOOKERS: &str = "find find_libraries find_headers find_all_headers is_exe glob glob.glob=glob glob.iglob=glob \
    os.listdir os.readlink readlink=os.readlink os.walk os.path.exists os.path.isdir os.path.isfile os.path.islink \
    os.path.realpath";
/// What only a running build can answer.
const QUESTIONS: &str =
    "which os.getenv os.environ.get=os.getenv env.get=os.getenv os.getcwd os.path.abspath";
const STEPS: &str = "hone.setenv=setenv move shutil.move=move os.chmod=chmod os.rmdir=rmdir FileFilter filter_file hone.phase=phase install install_tree mkdirp rename \
    set_executable symlink touch copy=install copy_tree=install_tree force_remove=remove force_symlink=symlink \
    mkdir=mkdirp os.makedirs=mkdirp os.mkdir=mkdirp os.remove=remove os.rename=rename os.symlink=symlink \
    os.unlink=remove shutil.copy=install shutil.rmtree=remove";
const STEPS_OF_MAKE: &str = "configure make gmake=make";
/// Spack puts these among the globals of a recipe that depends on them.
const PROGRAMS: &str = "aclocal autoconf autoheader automake autoreconf libtoolize perl";
/// In a build that hone runs itself, these would make a second one.
const GENERATORS: &str = "cmake meson ninja";

const OF_SELF: &str = "compiler define define_from_variant enable_or_disable name prefix run_tests spec stage \
    version with_or_without";
const GLOBALS_OF_SELF: &str = "prefix dso_suffix spack_cc=compiler.cc spack_cxx=compiler.cxx \
    spack_fc=compiler.fc spack_f77=compiler.f77 make_jobs";
const ATTRIBUTES: &str = "compiler dashed dotted external joined name platform prefix source_path build_path string \
    underscored value variants version cc cxx pic_flag cc_pic_flag cxx_pic_flag f77_pic_flag fc_pic_flag \
    openmp_flag c99_flag c11_flag c17_flag cxx98_flag cxx11_flag cxx14_flag cxx17_flag cxx20_flag cxx23_flag \
    libs headers directories names ld_flags link_flags search_flags include_flags cpp_flags=include_flags \
    home=prefix mpicc=prefix.bin.mpicc mpicxx=prefix.bin.mpicxx mpif77=prefix.bin.mpif77 mpifc=prefix.bin.mpif90 \
    set append format fc f77 fortran cc_rpath_arg cxx_rpath_arg f77_rpath_arg fc_rpath_arg last_query \
    extra_parameters stage libraries=files path module is_extension spec";
const METHODS: &str = "satisfies up_to isdevelop set set_path unset append_flags append_path prepend_path \
    append extend index insert pop remove get items keys setdefault update values capitalize count endswith \
    find format isdigit join lower lstrip partition removeprefix removesuffix replace rfind rpartition rsplit \
    rstrip split splitlines startswith strip title upper findall group groups match search sub filter joined \
    standard_flag add discard difference intersection union dependencies traverse has_virtual_dependency extends \
    prune_duplicate_paths read readlines write writelines close";

/// They only print, or keep files for Spack's own tests.
const IGNORABLE: &str =
    "print warnings.warn tty.msg tty.info tty.warn tty.debug cache_extra_test_sources";
/// Keywords that make no difference to what is built.
const IGNORABLE_KEYWORDS: &str = "backup exist_ok force ignore_quotes";
/// Those of the functions and methods above.
const KEYWORDS: &str = "activation_value create default deptype files flags headers ignore_absent key language \
    libraries name parallel recursive reverse root runtime sep separator shared standard start string value variant";
/// Keywords for behaviour that hone's steps and programs do not have.
const UNSUPPORTED_KEYWORDS: &str = "output error input env extra_env fail_on_error ignore_errors ignore symlinks \
    start_at stop_at encoding mode jobs_env timeout";

/// What is known of the parameters of a function that is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// A function of the recipe's own, which may call its parameters what it likes.
    Any,
    Builtin,
    /// The value of a variable, which is often a program.
    Unknown,
}

/// A word of a list is a name, or `NAME=SPELLING`.
fn spelling(list: &'static str, name: &str) -> Option<&'static str> {
    let mut pairs = list.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, it)));
    pairs.find(|it| it.0 == name).map(|it| it.1)
}

pub fn global(name: &str, purpose: Purpose, receiver: Option<&str>) -> Option<String> {
    let mut lists = vec![FUNCTIONS];
    if let Purpose::Building { has_make, .. } = purpose {
        if spelling(PROGRAMS, name).or(spelling(GENERATORS, name).filter(|_| has_make)).is_some() {
            return Some(format!("Executable({name:?})"));
        }
        lists.extend([STEPS].into_iter().chain(has_make.then_some(STEPS_OF_MAKE)));
    }
    lists.extend((!purpose.plans_own_build()).then_some(LOOKERS));
    lists.extend(purpose.has_steps().then_some(QUESTIONS));
    let plain = lists.into_iter().find_map(|it| spelling(it, name));
    let receiver = receiver.filter(|_| purpose != Purpose::Detecting);
    plain
        .map(Into::into)
        .or_else(|| Some(format!("{}.{}", receiver?, spelling(GLOBALS_OF_SELF, name)?)))
}

pub fn looker(name: &str) -> Option<&'static str> {
    spelling(LOOKERS, name)
}

/// Whether this global is a value with attributes of its own, and not a module.
pub fn is_value(name: &str) -> bool {
    name == "python" || spelling(GLOBALS_OF_SELF, name).is_some()
}

pub fn is_program(name: &str) -> bool {
    name == "python" || [PROGRAMS, GENERATORS].iter().any(|it| spelling(it, name).is_some())
}

/// Whether `getattr` finds in this expression all that it would find in Spack.
pub fn is_searchable(code: &str) -> bool {
    code.ends_with("compiler") || code.ends_with("module") || code.ends_with("prefix")
}

/// Whether some object of a recipe has this attribute or method.
pub fn is_known(name: &str) -> bool {
    name == "package" || attribute(name).is_some() || is_method(name)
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

pub fn is_ignorable_keyword(name: &str, value: &str) -> bool {
    spelling(IGNORABLE_KEYWORDS, name).is_some() || (name, value) == ("symlinks", "True")
}

/// `value` is the keyword's, in Python.
pub fn takes_keyword(callee: Callee, name: &str, value: &str, purpose: Purpose) -> bool {
    let asks = name == "fail_on_error" || (matches!(name, "output" | "error") && value == "str");
    match callee {
        Callee::Any => true,
        Callee::Builtin => spelling(KEYWORDS, name).is_some(),
        Callee::Unknown if purpose == Purpose::Detecting || (asks && purpose.has_steps()) => true,
        Callee::Unknown => spelling(UNSUPPORTED_KEYWORDS, name).is_none(),
    }
}
