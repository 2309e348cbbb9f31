#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    trama_shared::aws::Function::start()?.serve(|ctx| trama_shared::http::routes(ctx, &trama_tasks::operations())).await
}
