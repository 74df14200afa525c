fn main() -> std::process::ExitCode {
    compactd::cli::main()
}
