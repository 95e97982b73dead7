fn main() {
    std::process::exit(hone_session::ninja_command::main());
}
