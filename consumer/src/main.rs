//! `stride-consumer`.

fn main() -> std::process::ExitCode {
    stride_consumer::main(stride_consumer::Handlers::new())
}
