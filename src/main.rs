fn main() -> std::process::ExitCode {
    delegate::main()
}
