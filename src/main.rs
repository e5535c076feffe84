fn main() -> std::process::ExitCode {
    natsleuth::main()
}
