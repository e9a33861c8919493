fn main() -> std::process::ExitCode {
    hookwake::main()
}
