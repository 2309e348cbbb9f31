use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use lambda_runtime::{LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    let function = trama_shared::aws::Function::start()?;
    let ses = trama_worker::Ses {
        sdk: function.sdk.clone(),
        configuration_set: function.variables.get("TRAMA_SES_CONFIGURATION_SET"),
    };
    let (ctx, worker) = (&function.ctx, &trama_worker::worker(Arc::new(ses)));
    let handle = |event: LambdaEvent<_>| async move {
        let time_left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        trama_worker::handle(ctx, worker, event.payload, Instant::now() + time_left)
            .await
            .map_err(lambda_runtime::Error::from)
    };
    lambda_runtime::run(service_fn(handle)).await
}
