use lambda_runtime::{LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    let function = &trama_shared::aws::Function::start()?;
    let handle = |event: LambdaEvent<_>| async move {
        let status = trama_wake::handle(&function.ctx, &function.gateway, event.payload).await?;
        Ok::<_, lambda_runtime::Error>(serde_json::json!({"statusCode": status}))
    };
    lambda_runtime::run(service_fn(handle)).await
}
