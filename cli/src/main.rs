fn main() -> std::process::ExitCode {
    paxcast::main()
}
