//! `stride`.

fn main() -> std::process::ExitCode {
    stride::main(stride::Handlers::new())
}
