fn main() -> std::process::ExitCode {
    gpucount::main()
}
