fn main() {
    std::process::exit(hone_build::hone_ninja());
}
