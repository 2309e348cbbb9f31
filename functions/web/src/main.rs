#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    trama_shared::aws::Function::start()?.serve(trama_web::router).await
}
