fn main() -> anyhow::Result<()> {
    trama_sandbox::serve(Some(([0, 0, 0, 0], trama_sandbox::HTTP_PORT).into()))
}
