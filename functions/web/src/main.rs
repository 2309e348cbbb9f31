#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let function = trama_shared::aws::Function::start()?;
    let pages = trama_shared::http::finish(trama_web::router(&function.ctx), &function.ctx);
    let router = trama_web::with_apps(pages, &function.ctx);
    function.serve_finished(router).await
}
